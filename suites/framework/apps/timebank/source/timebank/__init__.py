"""A neighbourhood time bank."""
