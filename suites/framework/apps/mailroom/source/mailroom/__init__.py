"""A mail room's forwarding aliases."""
