"""Parsers of single values, with the coercions and messages that the API's clients already know."""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from django.db.models import Model, QuerySet
from django.utils import dateparse, timezone

from port.errors import Invalid
from port.schema import Parser

type Rule = Callable[[str], str | None]

LARGEST_INTEGER = 2**63 - 1


def text(
    max_length: int | None = None, *rules: Rule, min_length: int = 0, blank: bool = False, last: Rule | None = None
) -> Parser:
    """Trimmed text. Each rule returns a complaint or None. All are reported together, that of `last` after those on length."""

    def parse(raw: Any) -> str:
        if type(raw) not in (str, int, float):
            raise Invalid("Not a valid string.")
        value = str(raw).strip()
        if not value:
            if blank:
                return ""
            raise Invalid("This field may not be blank.")
        complaints = [complaint for rule in rules if (complaint := rule(value))]
        if max_length is not None and len(value) > max_length:
            complaints.append(f"Ensure this field has no more than {max_length} characters.")
        if len(value) < min_length:
            complaints.append(f"Ensure this field has at least {min_length} characters.")
        if "\0" in value:
            complaints.append("Null characters are not allowed.")
        if last and (complaint := last(value)):
            complaints.append(complaint)
        if complaints:
            raise Invalid(complaints)
        return value

    return parse


def matches(pattern: str, message: str) -> Rule:
    return lambda value: None if re.search(pattern, value) else message


def unique(model: type[Model], column: str, current: Model | None) -> Rule:
    """No row but `current`, the one being changed, may have the value."""
    others = model.objects.exclude(pk=current.pk) if current else model.objects.all()
    message = f"{model._meta.verbose_name} with this {model._meta.get_field(column).verbose_name} already exists."
    return lambda value: message if others.filter(**{column: value}).exists() else None


def integer(low: int = -LARGEST_INTEGER - 1, high: int = LARGEST_INTEGER) -> Parser:
    def parse(raw: Any) -> int:
        digits, _, fraction = str(raw).strip().partition(".")
        try:
            value = int(digits)
        except ValueError:
            value = None
        if value is None or fraction.strip("0"):
            raise Invalid("A valid integer is required.")
        return _within(value, low, high)

    return parse


def decimal(digits: int, places: int, low: Decimal | None = None, high: Decimal | None = None) -> Parser:
    def parse(raw: Any) -> Decimal:
        try:
            value = Decimal(str(raw))
        except InvalidOperation:
            value = None
        if value is None or not value.is_finite():
            raise Invalid("A valid number is required.")
        before, after = max(value.adjusted() + 1, 0), max(-int(value.as_tuple().exponent), 0)
        if before + after > digits:
            raise Invalid(f"Ensure that there are no more than {digits} digits in total.")
        if after > places:
            raise Invalid(f"Ensure that there are no more than {places} decimal places.")
        if before > digits - places:
            raise Invalid(f"Ensure that there are no more than {digits - places} digits before the decimal point.")
        return _within(round(value, places), low, high)

    return parse


def _within[N: (int, Decimal)](value: N, low: N | None, high: N | None) -> N:
    if high is not None and value > high:
        raise Invalid(f"Ensure this value is less than or equal to {high}.")
    if low is not None and value < low:
        raise Invalid(f"Ensure this value is greater than or equal to {low}.")
    return value


def choice(options: Collection[str]) -> Parser:
    def parse(raw: Any) -> str:
        if str(raw) not in options:
            raise Invalid(f'"{raw}" is not a valid choice.')
        return str(raw)

    return parse


def boolean(raw: Any) -> bool:
    word = raw.lower() if isinstance(raw, str) else raw
    if word in (True, "1", "t", "true", "y", "yes", "on"):
        return True
    if word in (False, "0", "f", "false", "n", "no", "off"):
        return False
    raise Invalid("Must be a valid boolean.")


def day(raw: Any) -> date:
    return _temporal(dateparse.parse_date, raw, "Date", "YYYY-MM-DD")


def moment(raw: Any) -> datetime:
    """An instant. One without an offset is read in the project's time zone."""
    value = _temporal(dateparse.parse_datetime, raw, "Datetime", "YYYY-MM-DDThh:mm[:ss[.uuuuuu]][+HH:MM|-HH:MM|Z]")
    return timezone.localtime(value) if timezone.is_aware(value) else timezone.make_aware(value)


def _temporal[T](parse: Callable[[str], T | None], raw: Any, kind: str, form: str) -> T:
    try:
        value = parse(raw)
    except (TypeError, ValueError):
        value = None
    if value is None:
        raise Invalid(f"{kind} has wrong format. Use one of these formats instead: {form}.")
    return value


def show_moment(value: datetime) -> str:
    """The inverse of `moment`."""
    return timezone.localtime(value).isoformat().replace("+00:00", "Z")


def related(rows: QuerySet[Any]) -> Parser:
    """The row with the given primary key."""

    def parse(raw: Any) -> Model:
        if raw == "":
            raise Invalid("This field may not be null.")
        wrong_type = Invalid(f"Incorrect type. Expected pk value, received {type(raw).__name__}.")
        if isinstance(raw, bool):
            raise wrong_type
        try:
            return rows.get(pk=raw)
        except rows.model.DoesNotExist:
            raise Invalid(f'Invalid pk "{raw}" - object does not exist.') from None
        except (TypeError, ValueError):
            raise wrong_type from None

    return parse
