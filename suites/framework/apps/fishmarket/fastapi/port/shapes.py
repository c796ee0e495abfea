"""How a lot is read and written."""

from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from fishmarket.models import Lot
from port import fields
from port.schema import Field, Values, validate

SCHEMA = {
    "species": Field(fields.text(30)),
    "harbour": Field(fields.text(30)),
    "kg": Field(fields.decimal(6, 2, low=Decimal("0.01"))),
    "yen_per_kg": Field(fields.decimal(8, 2, low=Decimal(0))),
    "landed_at": Field(fields.moment),
}


def show(lot: Lot) -> Values:
    return {
        "id": lot.pk,
        "species": lot.species,
        "harbour": lot.harbour,
        "kg": f"{lot.kg:.2f}",
        "yen_per_kg": f"{lot.yen_per_kg:.2f}",
        "total_yen": str(lot.total_yen().quantize(Decimal(1), ROUND_HALF_UP)),
        "landed_at": fields.show_moment(lot.landed_at),
    }


def save(lot: Lot, data: Any, *, partial: bool = False) -> Lot:
    for name, value in validate(SCHEMA, data, partial=partial).items():
        setattr(lot, name, value)
    lot.save()
    return lot
