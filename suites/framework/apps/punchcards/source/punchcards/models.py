from django.db import models


def scan_path(card: "Card", filename: str) -> str:
    # A folder for each card: on a clash of names the storage would add a random suffix.
    return f"cards/{card.code}/{filename}"


class Card(models.Model):
    """A loom's punched card. It may be catalogued before anyone has scanned it."""

    code = models.SlugField(max_length=20, unique=True)
    title = models.CharField(max_length=40)
    scan = models.FileField(upload_to=scan_path)
    filename = models.CharField(max_length=40, default="")
    content_type = models.CharField(max_length=100, default="")
    size = models.PositiveIntegerField(default=0)
    sha256 = models.CharField(max_length=64, default="")

    class Meta:
        ordering = ["code"]
