from datetime import datetime, timedelta

from stargazing.models import Dome

DOMES = [("heath", "Europe/Berlin", 4), ("mesa", "America/Denver", 2), ("reef", "Australia/Lord_Howe", 3)]
BOOKINGS = [
    ("heath", "Ada", "2024-06-14T19:00Z", 60, 3, False),
    ("heath", "Bruno", "2024-06-14T20:00Z", 60, 3, False),
    ("heath", "Chidi", "2024-06-14T21:30Z", 90, 2, False),
    ("heath", "Dagny", "2024-06-14T17:00Z", 120, 4, True),
    ("heath", "Emre", "2024-10-27T00:00Z", 60, 4, False),
    ("mesa", "Farah", "2024-03-10T08:30Z", 60, 1, False),
]


def seed() -> None:
    domes = {slug: Dome.objects.create(slug=slug, zone=zone, seats=seats) for slug, zone, seats in DOMES}
    for slug, guest, start, minutes, seats, cancelled in BOOKINGS:
        starts_at = datetime.fromisoformat(start)
        domes[slug].bookings.create(
            guest=guest,
            zone=domes[slug].zone,
            starts_at=starts_at,
            ends_at=starts_at + timedelta(minutes=minutes),
            seats=seats,
            cancelled=cancelled,
            cancel_reason="Clouds" if cancelled else "",
        )
