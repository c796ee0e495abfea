"""Meal wallets for school canteens."""
