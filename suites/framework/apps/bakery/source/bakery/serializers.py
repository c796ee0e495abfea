"""How a formula is read and written, ingredients included."""

from typing import Any

from django.db import transaction
from rest_framework import serializers

from bakery.models import MIXER_CAPACITY_KG, Formula, Ingredient

type Values = dict[str, Any]


class IngredientSerializer(serializers.ModelSerializer):
    class Meta:
        model = Ingredient
        fields = ["id", "name", "stage", "kg"]

    def validate(self, attrs: Values) -> Values:
        # PATCH makes nested fields optional too, but an ingredient is always written whole.
        if not {"name", "kg"} <= attrs.keys():
            raise serializers.ValidationError("An ingredient needs a name and a weight.")
        return attrs


class FormulaSerializer(serializers.ModelSerializer):
    ingredients = IngredientSerializer(many=True, allow_empty=False)
    dough_kg = serializers.DecimalField(max_digits=9, decimal_places=3, read_only=True)

    class Meta:
        model = Formula
        fields = ["id", "code", "title", "mixer", "dough_kg", "ingredients"]

    def validate_ingredients(self, ingredients: list[Values]) -> list[Values]:
        if len({ingredient["name"].casefold() for ingredient in ingredients}) < len(ingredients):
            raise serializers.ValidationError("List each ingredient once.")
        return ingredients

    @transaction.atomic
    def create(self, values: Values) -> Formula:
        ingredients = values.pop("ingredients")
        return self.fill(super().create(values), ingredients)

    @transaction.atomic
    def update(self, formula: Formula, values: Values) -> Formula:
        ingredients = values.pop("ingredients", None)
        return self.fill(super().update(formula, values), ingredients)

    def fill(self, formula: Formula, ingredients: list[Values] | None) -> Formula:
        if ingredients is not None:
            formula.ingredients.all().delete()
            for ingredient in ingredients:
                formula.ingredients.create(**ingredient)
        # Weighed from the stored rows, since a PATCH may change only the mixer.
        excess = formula.dough_kg() - MIXER_CAPACITY_KG[formula.mixer]
        if excess > 0:
            raise serializers.ValidationError({"mixer": f"The dough is {excess} kg too heavy for the {formula.mixer} mixer."})
        return formula
