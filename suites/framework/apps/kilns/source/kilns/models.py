"""The register's one table."""

from decimal import Decimal

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

# Above this, the studio's heating elements fail.
ELECTRIC_LIMIT_CELSIUS = 1300


class Kiln(models.Model):
    class Fuel(models.TextChoices):
        ELECTRIC = "electric"
        GAS = "gas"
        WOOD = "wood"

    name = models.CharField(max_length=24, unique=True)
    fuel = models.CharField(max_length=8, choices=Fuel, default=Fuel.ELECTRIC)
    peak_celsius = models.IntegerField(validators=[MinValueValidator(600), MaxValueValidator(1400)])
    litres = models.DecimalField(max_digits=5, decimal_places=1, validators=[MinValueValidator(Decimal("0.5"))])
    in_service = models.BooleanField(default=True)
    inspected_on = models.DateField(null=True, blank=True)
    notes = models.TextField(blank=True, default="")

    class Meta:
        ordering = ["name"]
