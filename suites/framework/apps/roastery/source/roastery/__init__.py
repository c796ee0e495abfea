"""A coffee roastery's orders."""
