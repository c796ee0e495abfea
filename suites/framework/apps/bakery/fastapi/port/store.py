"""Writes a formula and its ingredients, all or nothing."""

from bakery.models import MIXER_CAPACITY_KG, Formula
from django.db import transaction
from port.errors import Invalid
from port.schema import Values


@transaction.atomic
def save(formula: Formula, values: Values) -> Formula:
    ingredients = values.pop("ingredients", None)
    for name, value in values.items():
        setattr(formula, name, value)
    formula.save()
    if ingredients is not None:
        formula.ingredients.all().delete()
        for ingredient in ingredients:
            formula.ingredients.create(**ingredient)
    excess = formula.dough_kg() - MIXER_CAPACITY_KG[formula.mixer]
    if excess > 0:
        raise Invalid({"mixer": f"The dough is {excess} kg too heavy for the {formula.mixer} mixer."})
    return formula
