"""The market's one table."""

from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models


class Lot(models.Model):
    species = models.CharField(max_length=30)
    harbour = models.CharField(max_length=30)
    kg = models.DecimalField(max_digits=6, decimal_places=2, validators=[MinValueValidator(Decimal("0.01"))])
    yen_per_kg = models.DecimalField(max_digits=8, decimal_places=2, validators=[MinValueValidator(Decimal(0))])
    landed_at = models.DateTimeField()

    def total_yen(self) -> Decimal:
        return self.kg * self.yen_per_kg
