"""Wall-clock times, and the instants that they name in a time zone."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from port.errors import Invalid

YEARS = range(2000, 2100)
OUTSIDE_CALENDAR = "The calendar runs from 2000 to 2099."


def known_zone(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return "Not an IANA time zone."
    return None


def wall_clock(text: str) -> datetime:
    try:
        start = datetime.strptime(text, "%Y-%m-%dT%H:%M")
    except ValueError:
        raise Invalid("Give a wall-clock time as YYYY-MM-DDThh:mm, without an offset.") from None
    if start.year not in YEARS:
        raise Invalid(OUTSIDE_CALENDAR)
    return start


def instant(start: datetime, zone: ZoneInfo, occurrence: str | None) -> datetime:
    first, second = (start.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    # In a gap the two readings come out in reverse order.
    if first > second:
        raise Invalid({"start": [f"The clocks in {zone.key} skip this time."]})
    if first < second and occurrence is None:
        raise Invalid({"occurrence": [f"This time happens twice in {zone.key}: say first or second."]})
    return second if occurrence == "second" else first


def day_bounds(day: date, zone: ZoneInfo) -> list[datetime]:
    if day.year not in YEARS:
        raise Invalid({"date": [OUTSIDE_CALENDAR]})
    return [datetime.combine(day + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1)]
