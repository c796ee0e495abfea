from decimal import Decimal

import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Kiln",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=24, unique=True)),
                (
                    "fuel",
                    models.CharField(
                        choices=[("electric", "Electric"), ("gas", "Gas"), ("wood", "Wood")], default="electric", max_length=8
                    ),
                ),
                (
                    "peak_celsius",
                    models.IntegerField(
                        validators=[django.core.validators.MinValueValidator(600), django.core.validators.MaxValueValidator(1400)]
                    ),
                ),
                (
                    "litres",
                    models.DecimalField(
                        decimal_places=1, max_digits=5, validators=[django.core.validators.MinValueValidator(Decimal("0.5"))]
                    ),
                ),
                ("in_service", models.BooleanField(default=True)),
                ("inspected_on", models.DateField(blank=True, null=True)),
                ("notes", models.TextField(blank=True, default="")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]
