"""The bakery's endpoints."""

from bakery.models import Formula, Ingredient
from fastapi import Request
from port.errors import find
from port.schema import Values
from port.shapes import parse, show, show_ingredient
from port.store import save
from port.web import Body, Resource

collection = Resource("/api/formulas/")
item = Resource("/api/formulas/{pk}/")
ingredients = Resource("/api/ingredients/")


@collection.on("GET")
def list_formulas() -> list[Values]:
    return [show(formula) for formula in Formula.objects.all()]


@collection.on("POST", status=201)
def create_formula(body: Body) -> Values:
    formula = Formula()
    return show(save(formula, parse(formula, body.json())))


@item.on("GET")
def read_formula(pk: str) -> Values:
    return show(find(Formula.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_formula(pk: str, body: Body, request: Request) -> Values:
    formula = find(Formula.objects.all(), pk=pk)
    return show(save(formula, parse(formula, body.json(), partial=request.method == "PATCH")))


@item.on("DELETE", status=204)
def delete_formula(pk: str) -> None:
    find(Formula.objects.all(), pk=pk).delete()


@ingredients.on("GET")
def list_ingredients() -> list[Values]:
    return [show_ingredient(ingredient) for ingredient in Ingredient.objects.order_by("name", "id")]
