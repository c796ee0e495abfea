"""Bookings, cancellations and a day's free seats."""

from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from flask import request
from port import clocks, fields
from port.errors import ApiError, Invalid, find
from port.schema import Field, Values, validate
from port.seating import free_seats
from port.web import Resource, payload
from stargazing.models import Booking, Dome

bookings = Resource("bookings", "/api/bookings/")
cancellation = Resource("cancellation", "/api/bookings/<int:pk>/cancel/")
availability = Resource("availability", "/api/domes/<slug>/availability/")


def lock_dome(slug: Any) -> Dome:
    if slug == "":
        raise Invalid("This field may not be null.")
    if dome := Dome.objects.select_for_update().filter(slug=slug).first():
        return dome
    raise Invalid(f"Object with slug={slug} does not exist.")


ZONE = Field(fields.text(40, clocks.known_zone), required=False)
BOOKING = {
    "dome": Field(lock_dome),
    "guest": Field(fields.text(40)),
    "zone": ZONE,
    "start": Field(fields.text(), then=clocks.wall_clock),
    "occurrence": Field(fields.choice(["first", "second"]), required=False),
    "minutes": Field(fields.integer(15, 480)),
    "seats": Field(fields.integer(1, 50), required=False),
}
CANCELLATION = {"reason": Field(fields.text(40, blank=True), required=False)}
DAY = {"date": Field(fields.day), "zone": ZONE}


def show(booking: Booking) -> Values:
    columns = {name: getattr(booking, name) for name in ("id", "guest", "zone", "seats", "cancelled", "cancel_reason")}
    return {
        **columns,
        "dome": booking.dome.slug,
        "starts_at": fields.show_moment(booking.starts_at),
        "ends_at": fields.show_moment(booking.ends_at),
        "local": [moment.astimezone(ZoneInfo(booking.zone)).isoformat() for moment in (booking.starts_at, booking.ends_at)],
    }


@bookings.on("POST")
def book() -> tuple[Values, int]:
    with transaction.atomic():
        wanted = validate(BOOKING, payload().json())
        dome, seats = wanted["dome"], wanted.get("seats", 1)
        zone = ZoneInfo(wanted.get("zone", dome.zone))
        start = clocks.instant(wanted["start"], zone, wanted.get("occurrence"))
        end = start + timedelta(minutes=wanted["minutes"])
        fewest = min(span.free for span in free_seats(dome, start, end))
        if fewest < seats:
            raise ApiError(409, {"detail": "Not enough seats are free for the whole period.", "free": fewest})
        booking = dome.bookings.create(guest=wanted["guest"], zone=zone.key, starts_at=start, ends_at=end, seats=seats)
    return show(booking), 201


@cancellation.on("POST")
def cancel(pk: int) -> Values:
    with transaction.atomic():
        booking = find(Booking.objects.select_for_update(), pk=pk)
        reason = validate(CANCELLATION, payload().json()).get("reason", "")
        changed = not booking.cancelled
        if changed:
            booking.cancelled, booking.cancel_reason = True, reason
            booking.save()
    return {"changed": changed, "booking": show(booking)}


@availability.on("GET")
def read_day(slug: str) -> Values:
    dome = find(Dome.objects.all(), slug=slug)
    given = dict(request.args.items(multi=True))
    # An empty zone means the dome's own, but an empty date is an error.
    query = validate(DAY, {**given, "zone": given.get("zone") or dome.zone})
    zone = ZoneInfo(query["zone"])
    start, end = clocks.day_bounds(query["date"], zone)
    spans = [
        {"from": span.start.astimezone(zone).isoformat(), "to": span.end.astimezone(zone).isoformat(), "free": span.free}
        for span in free_seats(dome, start, end)
    ]
    return {"dome": dome.slug, "zone": zone.key, "minutes": (end - start) // timedelta(minutes=1), "spans": spans}
