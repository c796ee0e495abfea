"""Three generations of the API, each in the style of its day."""
