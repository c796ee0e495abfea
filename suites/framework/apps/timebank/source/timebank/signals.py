"""Keeps balances and the audit log in step with every write of an account or an entry."""

from decimal import Decimal
from typing import Any

from django.db.models import F
from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import receiver

from timebank.models import Account, AuditLine, Entry


def book(event: str, entry: Entry, hours: Decimal) -> None:
    account = Account.objects.filter(pk=entry.account_id)
    account.update(balance=F("balance") + hours)
    AuditLine.objects.create(event=event, account_ref=entry.account_id, entry_ref=entry.pk, balance=account.get().balance)


@receiver(pre_save, sender=Entry)
def reverse_old_entry(instance: Entry, **_: Any) -> None:
    if old := Entry.objects.filter(pk=instance.pk).first():
        book("entry.reversed", old, -old.hours)


@receiver(post_save, sender=Entry)
def post_entry(instance: Entry, created: bool, **_: Any) -> None:
    book("entry.posted" if created else "entry.reposted", instance, instance.hours)


@receiver(post_delete, sender=Entry)
def void_entry(instance: Entry, **_: Any) -> None:
    book("entry.voided", instance, -instance.hours)


@receiver(post_save, sender=Account)
def log_account(instance: Account, created: bool, **_: Any) -> None:
    event = "account.opened" if created else "account.changed"
    AuditLine.objects.create(event=event, account_ref=instance.pk, balance=instance.balance)


@receiver(post_delete, sender=Account)
def log_closure(instance: Account, **_: Any) -> None:
    AuditLine.objects.create(event="account.closed", account_ref=instance.pk, balance=instance.balance)
