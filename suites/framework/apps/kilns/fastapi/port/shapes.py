"""How a kiln is read and written."""

from decimal import Decimal
from typing import Any

from kilns.models import ELECTRIC_LIMIT_CELSIUS, Kiln
from port import fields
from port.errors import Invalid
from port.schema import Field, Values, validate, whole


def show(kiln: Kiln) -> Values:
    return {
        "id": kiln.pk,
        "name": kiln.name,
        "fuel": kiln.fuel,
        "peak_celsius": kiln.peak_celsius,
        "litres": f"{kiln.litres:.1f}",
        "in_service": kiln.in_service,
        "inspected_on": kiln.inspected_on,
        "notes": kiln.notes,
    }


def save(kiln: Kiln, data: Any, *, partial: bool = False) -> Kiln:
    schema = {
        "name": Field(fields.text(24, fields.unique(Kiln, "name", kiln)), then=_not_a_number),
        "fuel": Field(fields.choice(Kiln.Fuel.values), required=False),
        "peak_celsius": Field(fields.integer(600, 1400)),
        "litres": Field(fields.decimal(5, 1, low=Decimal("0.5"))),
        "in_service": Field(fields.boolean, required=False),
        "inspected_on": Field(fields.day, required=False, nullable=True),
        "notes": Field(fields.text(blank=True), required=False),
    }
    for name, value in validate(schema, data, partial=partial).items():
        setattr(kiln, name, value)
    if kiln.fuel == Kiln.Fuel.ELECTRIC and kiln.peak_celsius > ELECTRIC_LIMIT_CELSIUS:
        raise whole(f"An electric kiln cannot pass {ELECTRIC_LIMIT_CELSIUS} degrees.")
    kiln.save()
    return kiln


def _not_a_number(name: str) -> str:
    if name.isdigit():
        raise Invalid("A name cannot be only digits.")
    return name
