"""Aliases with every awkward character, one that looks like a format suffix, and a disabled one."""

from mailroom.models import Alias


def seed() -> None:
    Alias.objects.create(address="postmaster", mailbox="front-desk")
    Alias.objects.create(address="ida.voss+bills@example.test", mailbox="accounts")
    Alias.objects.create(address="Press@example.test", mailbox="front-desk")
    Alias.objects.create(address="reports.json", mailbox="accounts")
    Alias.objects.create(address="fax@old.example.test", mailbox="basement", enabled=False)
