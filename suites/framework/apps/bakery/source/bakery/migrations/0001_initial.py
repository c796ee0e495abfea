from decimal import Decimal

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Formula",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.SlugField(max_length=12, unique=True)),
                ("title", models.CharField(max_length=40)),
                ("mixer", models.CharField(choices=[("bench", "bench"), ("spiral", "spiral"), ("fork", "fork")], max_length=6)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Ingredient",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=30)),
                (
                    "stage",
                    models.CharField(
                        choices=[("starter", "Starter"), ("dough", "Dough"), ("finish", "Finish")], default="dough", max_length=7
                    ),
                ),
                (
                    "kg",
                    models.DecimalField(
                        decimal_places=3, max_digits=6, validators=[django.core.validators.MinValueValidator(Decimal("0.001"))]
                    ),
                ),
                (
                    "formula",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="ingredients", to="bakery.formula"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]
