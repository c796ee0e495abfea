"""How a kiln is read and written."""

from typing import Any

from rest_framework import serializers

from kilns.models import ELECTRIC_LIMIT_CELSIUS, Kiln


class KilnSerializer(serializers.ModelSerializer):
    class Meta:
        model = Kiln
        fields = ["id", "name", "fuel", "peak_celsius", "litres", "in_service", "inspected_on", "notes"]

    def validate_name(self, name: str) -> str:
        if name.isdigit():
            raise serializers.ValidationError("A name cannot be only digits.")
        return name

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A field that the request leaves out keeps its stored or default value, which the rule must still see.
        before = self.instance or Kiln()
        fuel, peak = attrs.get("fuel", before.fuel), attrs.get("peak_celsius", before.peak_celsius)
        if fuel == Kiln.Fuel.ELECTRIC and peak > ELECTRIC_LIMIT_CELSIUS:
            raise serializers.ValidationError(f"An electric kiln cannot pass {ELECTRIC_LIMIT_CELSIUS} degrees.")
        return attrs
