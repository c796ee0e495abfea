from decimal import Decimal
from typing import Any

from rest_framework import serializers

from roastery.models import Bean, Event, Order, Status


class EventSerializer(serializers.ModelSerializer):
    class Meta:
        model = Event
        fields = ["version", "kind", "previous_status", "status", "note"]


class OrderSerializer(serializers.ModelSerializer):
    bean = serializers.SlugRelatedField(slug_field="slug", queryset=Bean.objects.all())
    events = EventSerializer(many=True, read_only=True)

    class Meta:
        model = Order
        fields = ["id", "customer", "bean", "kilograms", "status", "version", "events"]
        read_only_fields = ["status", "version"]
        extra_kwargs = {"kilograms": {"min_value": Decimal("0.25")}}


class EditSerializer(serializers.Serializer):
    version = serializers.IntegerField(min_value=1)
    customer = serializers.CharField(max_length=40, required=False)
    kilograms = serializers.DecimalField(max_digits=5, decimal_places=2, min_value=Decimal("0.25"), required=False)


class TransitionSerializer(serializers.Serializer):
    version = serializers.IntegerField(min_value=1)
    to = serializers.ChoiceField(Status.choices)
    note = serializers.CharField(max_length=60, allow_blank=True, default="")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["to"] == Status.CANCELLED and not attrs["note"]:
            raise serializers.ValidationError({"note": "Say why the order is cancelled."})
        return attrs
