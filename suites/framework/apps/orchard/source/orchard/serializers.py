from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from rest_framework import serializers

from orchard.models import Grade, Picking, Plot


class PickingSerializer(serializers.ModelSerializer):
    class Meta:
        model = Picking
        fields = ["id", "plot", "picked_on", "grade", "kilograms"]
        extra_kwargs = {"kilograms": {"min_value": Decimal("0.01")}}


class PeriodSerializer(serializers.Serializer):
    """The query parameters that choose which pickings are counted. Both ends are included."""

    since = serializers.DateField(required=False)
    until = serializers.DateField(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "since" in attrs and "until" in attrs and attrs["since"] > attrs["until"]:
            raise serializers.ValidationError("The period ends before it starts.")
        return attrs


class PlotQuerySerializer(PeriodSerializer):
    variety = serializers.CharField(required=False)
    min_pickings = serializers.IntegerField(min_value=0, max_value=1000, required=False)


class SummaryQuerySerializer(PeriodSerializer):
    by = serializers.ChoiceField(["variety", "grade", "month"], default="variety")
    grade = serializers.ChoiceField(Grade.choices, required=False)


class PlotSerializer(serializers.ModelSerializer):
    picking_count = serializers.IntegerField()
    reject_count = serializers.IntegerField()
    saleable_kilograms = serializers.DecimalField(max_digits=12, decimal_places=2)
    last_picked_on = serializers.DateField()
    yield_per_hectare = serializers.SerializerMethodField()
    reject_rate = serializers.SerializerMethodField()

    class Meta:
        model = Plot
        fields = [
            "id",
            "name",
            "variety",
            "hectares",
            "picking_count",
            "reject_count",
            "saleable_kilograms",
            "last_picked_on",
            "yield_per_hectare",
            "reject_rate",
        ]

    def get_yield_per_hectare(self, plot: Plot) -> str:
        return str((plot.saleable_kilograms / plot.hectares).quantize(Decimal("0.1"), ROUND_HALF_UP))

    def get_reject_rate(self, plot: Plot) -> float | None:
        return round(plot.reject_count / plot.picking_count, 3) if plot.picking_count else None


class TotalsSerializer(serializers.Serializer):
    picking_count = serializers.IntegerField()
    plot_count = serializers.IntegerField()
    total_kilograms = serializers.DecimalField(max_digits=12, decimal_places=2)
    heaviest = serializers.DecimalField(max_digits=12, decimal_places=2)
    mean = serializers.DecimalField(max_digits=12, decimal_places=2)


class GroupSerializer(TotalsSerializer):
    key = serializers.CharField()
