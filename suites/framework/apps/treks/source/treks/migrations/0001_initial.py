import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Trek",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40, unique=True)),
                ("grade", models.CharField(choices=[("easy", "easy"), ("hard", "hard")], default="easy", max_length=4)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Stage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "day",
                    models.IntegerField(
                        validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(30)]
                    ),
                ),
                ("km", models.DecimalField(decimal_places=2, max_digits=4, null=True)),
                ("trek", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="stages", to="treks.trek")),
            ],
            options={
                "ordering": ["day"],
            },
        ),
        migrations.CreateModel(
            name="Waypoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.IntegerField(editable=False)),
                ("name", models.CharField(max_length=30)),
                (
                    "metres",
                    models.IntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(-400),
                            django.core.validators.MaxValueValidator(8848),
                        ]
                    ),
                ),
                ("has_water", models.BooleanField(default=False)),
                (
                    "stage",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="waypoints", to="treks.stage"),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.AddConstraint(
            model_name="stage",
            constraint=models.UniqueConstraint(fields=("trek", "day"), name="one_stage_a_day"),
        ),
        migrations.AddConstraint(
            model_name="waypoint",
            constraint=models.UniqueConstraint(fields=("stage", "name"), name="no_loops_in_a_stage"),
        ),
    ]
