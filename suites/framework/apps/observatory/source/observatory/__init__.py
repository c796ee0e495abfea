"""Proposals for time on an observatory's telescope."""
