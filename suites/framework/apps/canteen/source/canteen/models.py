from django.db import models


class School(models.Model):
    """The tenant: nothing of one school is visible with another's key."""

    name = models.CharField(max_length=40)


class ApiKey(models.Model):
    school = models.ForeignKey(School, on_delete=models.CASCADE)
    label = models.CharField(max_length=20)
    sha256 = models.CharField(max_length=64, unique=True)
    may_transfer = models.BooleanField(default=True)
    revoked = models.BooleanField(default=False)


class Wallet(models.Model):
    school = models.ForeignKey(School, on_delete=models.CASCADE, related_name="wallets")
    code = models.SlugField(max_length=20)
    balance = models.DecimalField(max_digits=8, decimal_places=2)
    ceiling = models.DecimalField(max_digits=8, decimal_places=2, default=200)
    frozen = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["school", "code"], name="wallet_code_within_school")]


class Transfer(models.Model):
    school = models.ForeignKey(School, on_delete=models.CASCADE, related_name="transfers")
    idempotency_key = models.CharField(max_length=32)
    payer = models.ForeignKey(Wallet, on_delete=models.PROTECT, related_name="+")
    payee = models.ForeignKey(Wallet, on_delete=models.PROTECT, related_name="+")
    amount = models.DecimalField(max_digits=6, decimal_places=2)
    memo = models.CharField(max_length=40)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["school", "idempotency_key"], name="idempotency_key_within_school")]


class AuditRow(models.Model):
    transfer = models.ForeignKey(Transfer, on_delete=models.CASCADE, related_name="audit")
    wallet = models.ForeignKey(Wallet, on_delete=models.PROTECT, related_name="audit")
    actor = models.CharField(max_length=20)
    change = models.DecimalField(max_digits=8, decimal_places=2)
    balance = models.DecimalField(max_digits=8, decimal_places=2)

    class Meta:
        ordering = ["id"]
