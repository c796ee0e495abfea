from django.db import migrations, models

import punchcards.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Card",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.SlugField(max_length=20, unique=True)),
                ("title", models.CharField(max_length=40)),
                ("scan", models.FileField(upload_to=punchcards.models.scan_path)),
                ("filename", models.CharField(default="", max_length=40)),
                ("content_type", models.CharField(default="", max_length=100)),
                ("size", models.PositiveIntegerField(default=0)),
                ("sha256", models.CharField(default="", max_length=64)),
            ],
            options={
                "ordering": ["code"],
            },
        ),
    ]
