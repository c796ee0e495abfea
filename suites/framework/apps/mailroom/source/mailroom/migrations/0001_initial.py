import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "address",
                    models.CharField(
                        max_length=60,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator("^[A-Za-z0-9_.+@-]+\\Z", "Use letters, digits and _.+@- only.")
                        ],
                    ),
                ),
                ("mailbox", models.CharField(max_length=20)),
                ("enabled", models.BooleanField(default=True)),
            ],
            options={
                "ordering": ["address"],
            },
        ),
    ]
