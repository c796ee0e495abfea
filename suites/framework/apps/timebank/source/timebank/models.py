"""Accounts, their entries, and the audit log."""

from decimal import Decimal

from django.db import models

# No transfer may leave an account with more, so that hours keep moving.
CEILING_HOURS = Decimal(100)


class Account(models.Model):
    holder = models.CharField(max_length=30, unique=True)
    frozen = models.BooleanField(default=False)
    balance = models.DecimalField(max_digits=9, decimal_places=2, default=Decimal(0), editable=False)

    class Meta:
        ordering = ["id"]


class Entry(models.Model):
    account = models.ForeignKey(Account, models.CASCADE, related_name="entries")
    hours = models.DecimalField(max_digits=5, decimal_places=2)
    memo = models.CharField(max_length=60, blank=True, default="")

    class Meta:
        ordering = ["id"]


class AuditLine(models.Model):
    """Holds plain ids, because it outlives the rows that it describes."""

    event = models.CharField(max_length=20)
    account_ref = models.IntegerField()
    entry_ref = models.IntegerField(null=True)
    balance = models.DecimalField(max_digits=9, decimal_places=2)

    class Meta:
        ordering = ["id"]
