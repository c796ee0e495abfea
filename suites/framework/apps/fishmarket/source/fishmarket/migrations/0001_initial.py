from decimal import Decimal

import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Lot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("species", models.CharField(max_length=30)),
                ("harbour", models.CharField(max_length=30)),
                (
                    "kg",
                    models.DecimalField(
                        decimal_places=2, max_digits=6, validators=[django.core.validators.MinValueValidator(Decimal("0.01"))]
                    ),
                ),
                (
                    "yen_per_kg",
                    models.DecimalField(
                        decimal_places=2, max_digits=8, validators=[django.core.validators.MinValueValidator(Decimal("0"))]
                    ),
                ),
                ("landed_at", models.DateTimeField()),
            ],
        ),
    ]
