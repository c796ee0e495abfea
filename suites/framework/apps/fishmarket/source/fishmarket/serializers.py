"""How a lot is read and written."""

from decimal import ROUND_HALF_UP

from rest_framework import serializers

from fishmarket.models import Lot


class LotSerializer(serializers.ModelSerializer):
    total_yen = serializers.DecimalField(max_digits=12, decimal_places=0, rounding=ROUND_HALF_UP, read_only=True)

    class Meta:
        model = Lot
        fields = ["id", "species", "harbour", "kg", "yen_per_kg", "total_yen", "landed_at"]
