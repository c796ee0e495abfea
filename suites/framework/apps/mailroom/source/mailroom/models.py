"""The one table behind all three versions of the API."""

from django.core.validators import RegexValidator
from django.db import models

ADDRESS_PATTERN = r"[A-Za-z0-9_.+@-]+"


class Alias(models.Model):
    address = models.CharField(
        max_length=60, unique=True, validators=[RegexValidator(rf"^{ADDRESS_PATTERN}\Z", "Use letters, digits and _.+@- only.")]
    )
    mailbox = models.CharField(max_length=20)
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["address"]
