"""A bird club's log of sightings."""
