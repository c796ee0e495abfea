"""Seats at public telescopes."""
