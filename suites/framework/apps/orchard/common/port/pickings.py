"""Pickings: recording one, and summing them in groups."""

from decimal import Decimal

from django.db.models import Avg, CharField, Count, F, Max, Sum
from django.db.models.functions import Cast, Left
from orchard.models import Grade, Picking, Plot
from port import fields
from port.payload import Payload
from port.queries import Pairs, parameters, period
from port.schema import Field, Values, validate

NEW = {
    "plot": Field(fields.related(Plot.objects.all())),
    "picked_on": Field(fields.day),
    "grade": Field(fields.choice(Grade.values)),
    "kilograms": Field(fields.decimal(7, 2, low=Decimal("0.01"))),
}
GROUP_KEYS = {"variety": F("plot__variety"), "grade": F("grade"), "month": Left(Cast("picked_on", CharField()), 7)}
TOTALS = {
    "picking_count": Count("id"),
    "plot_count": Count("plot", distinct=True),
    "total_kilograms": Sum("kilograms", default=Decimal(0)),
    "heaviest": Max("kilograms"),
    "mean": Avg("kilograms"),
}


def create(payload: Payload) -> Values:
    picking = Picking.objects.create(**validate(NEW, payload.json()))
    return {
        "id": picking.pk,
        "plot": picking.plot_id,
        "picked_on": picking.picked_on.isoformat(),
        "grade": picking.grade,
        "kilograms": f"{picking.kilograms:.2f}",
    }


def show_totals(row: Values) -> Values:
    return {name: f"{value:.2f}" if isinstance(value, Decimal) else value for name, value in row.items()}


def summary(pairs: Pairs) -> Values:
    query = parameters(pairs, by=fields.choice(GROUP_KEYS), grade=fields.choice(Grade.values))
    by = query.get("by", "variety")
    pickings = Picking.objects.filter(period(query, "picked_on"))
    if "grade" in query:
        pickings = pickings.filter(grade=query["grade"])
    groups = pickings.values(key=GROUP_KEYS[by]).annotate(**TOTALS)
    groups = groups.order_by("key") if by == "month" else groups.order_by("-total_kilograms", "key")
    return {"by": by, "groups": [show_totals(group) for group in groups], "overall": show_totals(pickings.aggregate(**TOTALS))}
