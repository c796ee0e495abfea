import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Plot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40, unique=True)),
                ("variety", models.CharField(max_length=20)),
                ("hectares", models.DecimalField(decimal_places=2, max_digits=5)),
            ],
        ),
        migrations.CreateModel(
            name="Picking",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("picked_on", models.DateField()),
                ("grade", models.CharField(choices=[("table", "Table"), ("juice", "Juice"), ("reject", "Reject")], max_length=6)),
                ("kilograms", models.DecimalField(decimal_places=2, max_digits=7)),
                (
                    "plot",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="pickings", to="orchard.plot"),
                ),
            ],
        ),
    ]
