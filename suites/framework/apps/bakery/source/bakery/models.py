"""Formulas and their ingredients."""

from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models

MIXER_CAPACITY_KG = {"bench": Decimal(5), "spiral": Decimal(40), "fork": Decimal(120)}


class Formula(models.Model):
    code = models.SlugField(max_length=12, unique=True)
    title = models.CharField(max_length=40)
    mixer = models.CharField(max_length=6, choices=[(name, name) for name in MIXER_CAPACITY_KG])

    class Meta:
        ordering = ["id"]

    def dough_kg(self) -> Decimal:
        return sum(self.ingredients.values_list("kg", flat=True), Decimal(0))


class Ingredient(models.Model):
    class Stage(models.TextChoices):
        STARTER = "starter"
        DOUGH = "dough"
        FINISH = "finish"

    formula = models.ForeignKey(Formula, models.CASCADE, related_name="ingredients")
    name = models.CharField(max_length=30)
    stage = models.CharField(max_length=7, choices=Stage, default=Stage.DOUGH)
    kg = models.DecimalField(max_digits=6, decimal_places=3, validators=[MinValueValidator(Decimal("0.001"))])

    class Meta:
        ordering = ["id"]
