"""A mountain guide's plans for treks."""
