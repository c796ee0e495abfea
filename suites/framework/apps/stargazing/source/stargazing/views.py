from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from stargazing import serializers
from stargazing.models import Booking, Dome


def validated(serializer: Serializer) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def free_seats(dome: Dome, start: datetime, end: datetime) -> list[tuple[datetime, datetime, int]]:
    """Cuts the period wherever the number of free seats changes."""
    bookings = list(dome.bookings.filter(cancelled=False, starts_at__lt=end, ends_at__gt=start))
    edges = {start, end, *(max(b.starts_at, start) for b in bookings), *(min(b.ends_at, end) for b in bookings)}
    spans: list[tuple[datetime, datetime, int]] = []
    for left, right in pairwise(sorted(edges)):
        free = dome.seats - sum(b.seats for b in bookings if b.starts_at <= left < b.ends_at)
        if spans and spans[-1][2] == free:
            left = spans.pop()[0]
        spans.append((left, right, free))
    return spans


class BookingView(APIView):
    @transaction.atomic
    def post(self, request: Request) -> Response:
        booking = Booking(**validated(serializers.BookingRequestSerializer(data=request.data)))
        dome = Dome.objects.select_for_update().get(pk=booking.dome_id)
        fewest = min(free for _, _, free in free_seats(dome, booking.starts_at, booking.ends_at))
        if fewest < booking.seats:
            return Response({"detail": "Not enough seats are free for the whole period.", "free": fewest}, status=409)
        booking.save()
        return Response(serializers.BookingSerializer(booking).data, status=201)


class CancellationView(APIView):
    @transaction.atomic
    def post(self, request: Request, pk: int) -> Response:
        booking = get_object_or_404(Booking.objects.select_for_update(), pk=pk)
        reason = validated(serializers.CancellationSerializer(data=request.data))["reason"]
        changed = not booking.cancelled
        if changed:
            booking.cancelled, booking.cancel_reason = True, reason
            booking.save()
        return Response({"changed": changed, "booking": serializers.BookingSerializer(booking).data})


class AvailabilityView(APIView):
    def get(self, request: Request, slug: str) -> Response:
        dome = get_object_or_404(Dome, slug=slug)
        query = validated(serializers.DayQuerySerializer(data=request.query_params))
        zone = ZoneInfo(query.get("zone", dome.zone))
        start, end = (datetime.combine(query["date"] + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1))
        spans = [
            {"from": left.astimezone(zone).isoformat(), "to": right.astimezone(zone).isoformat(), "free": free}
            for left, right, free in free_seats(dome, start, end)
        ]
        return Response({"dome": dome.slug, "zone": zone.key, "minutes": (end - start) // timedelta(minutes=1), "spans": spans})
