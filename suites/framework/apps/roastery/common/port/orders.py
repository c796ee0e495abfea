"""Orders as clients send and see them."""

from decimal import Decimal
from typing import Any

from django.db import transaction
from port import fields, workflow
from port.errors import Invalid, find
from port.payload import Payload
from port.schema import Field, Values, validate
from roastery.models import Bean, Order, Status


def parse_bean(slug: Any) -> Bean:
    if slug == "":
        raise Invalid("This field may not be null.")
    if bean := Bean.objects.filter(slug=slug).first():
        return bean
    raise Invalid(f"Object with slug={slug} does not exist.")


CUSTOMER = fields.text(40)
KILOGRAMS = fields.decimal(5, 2, low=Decimal("0.25"))
VERSION = Field(fields.integer(1))
NEW = {"customer": Field(CUSTOMER), "bean": Field(parse_bean), "kilograms": Field(KILOGRAMS)}
EDIT = {"version": VERSION, "customer": Field(CUSTOMER, required=False), "kilograms": Field(KILOGRAMS, required=False)}
MOVE = {"version": VERSION, "to": Field(fields.choice(Status.values)), "note": Field(fields.text(60, blank=True), required=False)}


def show(order: Order) -> Values:
    return {
        "id": order.pk,
        "customer": order.customer,
        "bean": order.bean.slug,
        "kilograms": f"{order.kilograms:.2f}",
        "status": order.status,
        "version": order.version,
        "events": list(order.events.values("version", "kind", "previous_status", "status", "note")),
    }


def search(statuses: list[str]) -> list[Values]:
    orders = Order.objects.select_related("bean")
    return [show(order) for order in (orders.filter(status__in=statuses) if statuses else orders)]


def read(pk: int) -> Values:
    return show(find(Order.objects.all(), pk=pk))


@transaction.atomic
def create(payload: Payload) -> Values:
    order = Order.objects.create(**validate(NEW, payload.json()))
    workflow.record(order, "created", None)
    return show(order)


@transaction.atomic
def edit(pk: int, payload: Payload) -> Values:
    order = find(Order.objects.select_for_update(), pk=pk)
    workflow.edit(order, **validate(EDIT, payload.json()))
    return show(order)


@transaction.atomic
def move(pk: int, payload: Payload) -> Values:
    order = find(Order.objects.select_for_update(), pk=pk)
    command = validate(MOVE, payload.json())
    if command["to"] == Status.CANCELLED and not command.get("note"):
        raise Invalid({"note": ["Say why the order is cancelled."]})
    workflow.move(order, **command)
    return show(order)
