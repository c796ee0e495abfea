"""A lifeboat station's handbook."""
