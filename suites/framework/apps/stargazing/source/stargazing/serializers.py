from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from rest_framework import serializers

from stargazing.models import Booking, Dome

YEARS = range(2000, 2100)


def known_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise serializers.ValidationError("Not an IANA time zone.") from None


class BookingRequestSerializer(serializers.Serializer):
    dome = serializers.SlugRelatedField(slug_field="slug", queryset=Dome.objects.all())
    guest = serializers.CharField(max_length=40)
    zone = serializers.CharField(max_length=40, required=False, validators=[known_zone])
    start = serializers.CharField()
    occurrence = serializers.ChoiceField(["first", "second"], required=False)
    minutes = serializers.IntegerField(min_value=15, max_value=480)
    seats = serializers.IntegerField(min_value=1, max_value=50, default=1)

    def validate_start(self, text: str) -> datetime:
        try:
            start = datetime.strptime(text, "%Y-%m-%dT%H:%M")
        except ValueError:
            raise serializers.ValidationError("Give a wall-clock time as YYYY-MM-DDThh:mm, without an offset.") from None
        if start.year not in YEARS:
            raise serializers.ValidationError("The calendar runs from 2000 to 2099.")
        return start

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        zone = ZoneInfo(attrs.setdefault("zone", attrs["dome"].zone))
        start, occurrence = attrs.pop("start"), attrs.pop("occurrence", None)
        first, second = (start.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        # In a gap the two readings come out in reverse order.
        if first > second:
            raise serializers.ValidationError({"start": f"The clocks in {zone.key} skip this time."})
        if first < second and occurrence is None:
            raise serializers.ValidationError({"occurrence": f"This time happens twice in {zone.key}: say first or second."})
        attrs["starts_at"] = second if occurrence == "second" else first
        attrs["ends_at"] = attrs["starts_at"] + timedelta(minutes=attrs.pop("minutes"))
        return attrs


class BookingSerializer(serializers.ModelSerializer):
    dome = serializers.CharField(source="dome.slug")
    starts_at = serializers.DateTimeField(default_timezone=UTC)
    ends_at = serializers.DateTimeField(default_timezone=UTC)
    local = serializers.SerializerMethodField()

    class Meta:
        model = Booking
        fields = ["id", "dome", "guest", "zone", "starts_at", "ends_at", "local", "seats", "cancelled", "cancel_reason"]

    def get_local(self, booking: Booking) -> list[str]:
        return [moment.astimezone(ZoneInfo(booking.zone)).isoformat() for moment in (booking.starts_at, booking.ends_at)]


class CancellationSerializer(serializers.Serializer):
    reason = serializers.CharField(max_length=40, allow_blank=True, default="")


class DayQuerySerializer(serializers.Serializer):
    date = serializers.DateField()
    zone = serializers.CharField(max_length=40, required=False, validators=[known_zone])

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["date"].year not in YEARS:
            raise serializers.ValidationError({"date": "The calendar runs from 2000 to 2099."})
        return attrs
