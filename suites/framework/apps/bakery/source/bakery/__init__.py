"""A bakery's book of dough formulas."""
