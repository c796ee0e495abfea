import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Dome",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(unique=True)),
                ("zone", models.CharField(help_text="The IANA time zone in which the dome stands.", max_length=40)),
                ("seats", models.PositiveSmallIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Booking",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("guest", models.CharField(max_length=40)),
                ("zone", models.CharField(help_text="The time zone in which the guest gave the start.", max_length=40)),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                ("seats", models.PositiveSmallIntegerField()),
                ("cancelled", models.BooleanField(default=False)),
                ("cancel_reason", models.CharField(default="", max_length=40)),
                (
                    "dome",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="bookings", to="stargazing.dome"),
                ),
            ],
        ),
    ]
