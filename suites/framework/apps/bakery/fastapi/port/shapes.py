"""How a formula is shown and parsed, ingredients included."""

from decimal import Decimal
from functools import partial as bind
from typing import Any

from bakery.models import MIXER_CAPACITY_KG, Formula, Ingredient
from port import fields
from port.errors import Invalid
from port.schema import Field, Values, many, validate, whole

SLUG = fields.matches(r"^[-a-zA-Z0-9_]+$", 'Enter a valid "slug" consisting of letters, numbers, underscores or hyphens.')
INGREDIENT = {
    "name": Field(fields.text(30)),
    "stage": Field(fields.choice(Ingredient.Stage.values), required=False),
    "kg": Field(fields.decimal(6, 3, low=Decimal("0.001"))),
}


def show_ingredient(ingredient: Ingredient) -> Values:
    return {"id": ingredient.pk, "name": ingredient.name, "stage": ingredient.stage, "kg": f"{ingredient.kg:.3f}"}


def show(formula: Formula) -> Values:
    return {
        "id": formula.pk,
        "code": formula.code,
        "title": formula.title,
        "mixer": formula.mixer,
        "dough_kg": f"{formula.dough_kg():.3f}",
        "ingredients": [show_ingredient(ingredient) for ingredient in formula.ingredients.all()],
    }


def parse(formula: Formula, data: Any, *, partial: bool = False) -> Values:
    schema = {
        "code": Field(fields.text(12, fields.unique(Formula, "code", formula), last=SLUG)),
        "title": Field(fields.text(40)),
        "mixer": Field(fields.choice(MIXER_CAPACITY_KG)),
        "ingredients": Field(many(bind(_parse_ingredient, partial=partial), empty=False), then=_each_once),
    }
    return validate(schema, data, partial=partial)


def _parse_ingredient(data: Any, *, partial: bool) -> Values:
    values = validate(INGREDIENT, data, partial=partial)
    if not {"name", "kg"} <= values.keys():
        raise whole("An ingredient needs a name and a weight.")
    return values


def _each_once(ingredients: list[Values]) -> list[Values]:
    if len({ingredient["name"].casefold() for ingredient in ingredients}) < len(ingredients):
        raise Invalid("List each ingredient once.")
    return ingredients
