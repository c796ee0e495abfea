"""Plots, each with the figures of its pickings in a period."""

from decimal import ROUND_HALF_UP, Decimal

from django.db.models import Count, FloatField, Max, Q, QuerySet, Sum
from django.db.models.functions import Cast
from orchard.models import Grade, Plot
from port import fields
from port.errors import find
from port.queries import Pairs, parameters, period
from port.schema import Values

SORTABLE = {"name", "picking_count", "reject_count", "saleable_kilograms", "last_picked_on", "yield_per_hectare"}


def select(pairs: Pairs) -> QuerySet[Plot]:
    query = parameters(pairs, variety=fields.text(), min_pickings=fields.integer(0, 1000), ordering=str)
    counted = period(query, "pickings__picked_on")
    rejected = Q(pickings__grade=Grade.REJECT)
    plots = Plot.objects.annotate(
        picking_count=Count("pickings", filter=counted),
        reject_count=Count("pickings", filter=counted & rejected),
        saleable_kilograms=Sum("pickings__kilograms", filter=counted & ~rejected, default=Decimal(0)),
        last_picked_on=Max("pickings__picked_on", filter=counted),
        # SQLite would divide whole numbers as integers.
        yield_per_hectare=Cast("saleable_kilograms", FloatField()) / Cast("hectares", FloatField()),
    )
    if "variety" in query:
        plots = plots.filter(variety__iexact=query["variety"])
    terms = [term.strip() for term in query.get("ordering", "").split(",")]
    ordering = [term for term in terms if term.removeprefix("-") in SORTABLE] or ["-saleable_kilograms"]
    return plots.filter(picking_count__gte=query.get("min_pickings", 0)).order_by(*ordering, "id")


def show(plot: Plot) -> Values:
    return {
        "id": plot.pk,
        "name": plot.name,
        "variety": plot.variety,
        "hectares": f"{plot.hectares:.2f}",
        "picking_count": plot.picking_count,
        "reject_count": plot.reject_count,
        "saleable_kilograms": f"{plot.saleable_kilograms:.2f}",
        "last_picked_on": plot.last_picked_on and plot.last_picked_on.isoformat(),
        "yield_per_hectare": str((plot.saleable_kilograms / plot.hectares).quantize(Decimal("0.1"), ROUND_HALF_UP)),
        "reject_rate": round(plot.reject_count / plot.picking_count, 3) if plot.picking_count else None,
    }


def search(pairs: Pairs) -> list[Values]:
    return [show(plot) for plot in select(pairs)]


def read(pk: int, pairs: Pairs) -> Values:
    return show(find(select(pairs), pk=pk))


def delete(pk: int, pairs: Pairs) -> None:
    find(select(pairs), pk=pk).delete()
