from decimal import Decimal
from typing import Any

from django.db.models import Avg, CharField, Count, F, FloatField, Max, Q, QuerySet, Sum
from django.db.models.functions import Cast, Left
from rest_framework import generics, mixins, viewsets
from rest_framework.filters import OrderingFilter
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from orchard import serializers
from orchard.models import Grade, Picking, Plot

GROUP_KEYS = {"variety": F("plot__variety"), "grade": F("grade"), "month": Left(Cast("picked_on", CharField()), 7)}


def parameters(request: Request, serializer_class: type[Serializer]) -> dict[str, Any]:
    query = serializer_class(data=request.query_params)
    query.is_valid(raise_exception=True)
    return query.validated_data


def period(query: dict[str, Any], field: str) -> Q:
    lookups = {"since": f"{field}__gte", "until": f"{field}__lte"}
    return Q(**{lookup: query[name] for name, lookup in lookups.items() if name in query})


class StableOrdering(OrderingFilter):
    def get_ordering(self, request: Request, queryset: QuerySet[Plot], view: APIView) -> list[str]:
        return [*super().get_ordering(request, queryset, view), "id"]


class PlotViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    serializer_class = serializers.PlotSerializer
    lookup_value_regex = "[0-9]+"
    filter_backends = [StableOrdering]
    ordering_fields = ["name", "picking_count", "reject_count", "saleable_kilograms", "last_picked_on", "yield_per_hectare"]
    ordering = ["-saleable_kilograms"]

    def get_queryset(self) -> QuerySet[Plot]:
        query = parameters(self.request, serializers.PlotQuerySerializer)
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
        return plots.filter(picking_count__gte=query.get("min_pickings", 0))


class PickingView(generics.CreateAPIView):
    serializer_class = serializers.PickingSerializer


class SummaryView(APIView):
    def get(self, request: Request) -> Response:
        query = parameters(request, serializers.SummaryQuerySerializer)
        pickings = Picking.objects.filter(period(query, "picked_on"))
        if "grade" in query:
            pickings = pickings.filter(grade=query["grade"])
        totals = {
            "picking_count": Count("id"),
            "plot_count": Count("plot", distinct=True),
            "total_kilograms": Sum("kilograms", default=Decimal(0)),
            "heaviest": Max("kilograms"),
            "mean": Avg("kilograms"),
        }
        groups = pickings.values(key=GROUP_KEYS[query["by"]]).annotate(**totals)
        groups = groups.order_by("key") if query["by"] == "month" else groups.order_by("-total_kilograms", "key")
        return Response(
            {
                "by": query["by"],
                "groups": serializers.GroupSerializer(groups, many=True).data,
                "overall": serializers.TotalsSerializer(pickings.aggregate(**totals)).data,
            }
        )
