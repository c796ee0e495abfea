"""The entry endpoints."""

from decimal import Decimal
from typing import Any

from django.db import transaction
from fastapi import Request
from port import fields
from port.errors import Invalid, find
from port.schema import Field, Values, validate
from port.web import Body, Resource
from timebank.models import Account, Entry

collection = Resource("/api/entries/")
item = Resource("/api/entries/{pk}/")


def not_frozen(account: Account) -> Account:
    if account.frozen:
        raise Invalid("This account is frozen.")
    return account


def not_zero(hours: Decimal) -> Decimal:
    if not hours:
        raise Invalid("An entry cannot be for no time.")
    return hours


SCHEMA = {
    "account": Field(fields.related(Account.objects.all()), then=not_frozen),
    "hours": Field(fields.decimal(5, 2), then=not_zero),
    "memo": Field(fields.text(60, blank=True), required=False),
}


def show(entry: Entry) -> Values:
    return {"id": entry.pk, "account": entry.account_id, "hours": f"{entry.hours:.2f}", "memo": entry.memo}


def save(entry: Entry, data: Any, *, partial: bool = False) -> Entry:
    for name, value in validate(SCHEMA, data, partial=partial).items():
        setattr(entry, name, value)
    entry.save()
    return entry


@collection.on("GET")
def list_entries() -> list[Values]:
    return [show(entry) for entry in Entry.objects.all()]


@collection.on("POST", status=201)
def post_entry(body: Body) -> Values:
    with transaction.atomic():
        return show(save(Entry(), body.json()))


@item.on("GET")
def read_entry(pk: str) -> Values:
    return show(find(Entry.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_entry(pk: str, body: Body, request: Request) -> Values:
    with transaction.atomic():
        return show(save(find(Entry.objects.all(), pk=pk), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def void_entry(pk: str) -> None:
    with transaction.atomic():
        find(Entry.objects.all(), pk=pk).delete()
