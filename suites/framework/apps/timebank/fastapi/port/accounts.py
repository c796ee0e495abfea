"""The account endpoints."""

from decimal import Decimal
from typing import Any

from django.db import transaction
from fastapi import Request
from port import fields
from port.errors import find
from port.schema import Field, Values, validate
from port.transfers import transfer
from port.web import Body, Resource
from timebank.models import Account

collection = Resource("/api/accounts/")
item = Resource("/api/accounts/{pk}/")
transfers = Resource("/api/accounts/{pk}/transfer/")

TRANSFER = {"to": Field(fields.related(Account.objects.all())), "hours": Field(fields.decimal(5, 2, low=Decimal("0.25")))}


def show(account: Account) -> Values:
    return {"id": account.pk, "holder": account.holder, "frozen": account.frozen, "balance": f"{account.balance:.2f}"}


def save(account: Account, data: Any, *, partial: bool = False) -> Account:
    schema = {
        "holder": Field(fields.text(30, fields.unique(Account, "holder", account))),
        "frozen": Field(fields.boolean, required=False),
    }
    for name, value in validate(schema, data, partial=partial).items():
        setattr(account, name, value)
    account.save()
    return account


@collection.on("GET")
def list_accounts() -> list[Values]:
    return [show(account) for account in Account.objects.all()]


@collection.on("POST", status=201)
def open_account(body: Body) -> Values:
    with transaction.atomic():
        return show(save(Account(), body.json()))


@item.on("GET")
def read_account(pk: str) -> Values:
    return show(find(Account.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_account(pk: str, body: Body, request: Request) -> Values:
    with transaction.atomic():
        return show(save(find(Account.objects.all(), pk=pk), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def close_account(pk: str) -> None:
    with transaction.atomic():
        find(Account.objects.all(), pk=pk).delete()


@transfers.on("POST", status=201)
def send_hours(pk: str, body: Body) -> Values:
    with transaction.atomic():
        payer = find(Account.objects.all(), pk=pk)
        order = validate(TRANSFER, body.json())
        transfer(payer, order["to"], order["hours"])
        payer.refresh_from_db()
        return show(payer)
