"""How many of a dome's seats are free, and when."""

from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from stargazing.models import Dome


class Span(NamedTuple):
    start: datetime
    end: datetime
    free: int


def free_seats(dome: Dome, start: datetime, end: datetime) -> list[Span]:
    """Cuts the period wherever the number of free seats changes."""
    bookings = list(dome.bookings.filter(cancelled=False, starts_at__lt=end, ends_at__gt=start))
    edges = {start, end, *(max(b.starts_at, start) for b in bookings), *(min(b.ends_at, end) for b in bookings)}
    spans: list[Span] = []
    for left, right in pairwise(sorted(edges)):
        free = dome.seats - sum(b.seats for b in bookings if b.starts_at <= left < b.ends_at)
        if spans and spans[-1].free == free:
            left = spans.pop().start
        spans.append(Span(left, right, free))
    return spans
