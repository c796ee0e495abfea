"""Cuts one page from ordered rows, and finds the cursors on either side of it."""

from dataclasses import dataclass

from django.db.models import QuerySet
from fishmarket.models import Lot
from port.cursors import Cursor

DEFAULT_SIZE, LARGEST_SIZE = 3, 6


@dataclass(frozen=True)
class Page:
    lots: list[Lot]
    previous: Cursor | None
    next: Cursor | None


def page_size(asked: str) -> int:
    try:
        size = int(asked)
    except ValueError:
        return DEFAULT_SIZE
    return min(size, LARGEST_SIZE) if size > 0 else DEFAULT_SIZE


def cut(rows: QuerySet[Lot], keys: list[str], cursor: Cursor, size: int) -> Page:
    if cursor.backwards:
        keys = [key[1:] if key.startswith("-") else f"-{key}" for key in keys]
    column = keys[0].removeprefix("-")
    if cursor.mark is not None:
        rows = rows.filter(**{f"{column}__{'lt' if keys[0].startswith('-') else 'gt'}": cursor.mark})
    # One row more than the page shows whether anything lies beyond it.
    fetched = list(rows.order_by(*keys)[cursor.skip : cursor.skip + size + 1])
    marks = [str(getattr(lot, column)) for lot in fetched]
    lots, beyond = fetched[:size], marks.pop() if len(marks) > size else None
    onward, back = _onward(cursor, marks, beyond), _back(cursor, marks, beyond, size)
    return Page(lots[::-1], onward, back) if cursor.backwards else Page(lots, back, onward)


def _onward(cursor: Cursor, marks: list[str], beyond: str | None) -> Cursor | None:
    """A mark cannot split a tie, so it goes before the tie and the rows already seen are skipped."""
    if beyond is None:
        return None
    for tied, mark in enumerate(reversed(marks)):
        if mark != beyond:
            return Cursor(mark, tied, cursor.backwards)
    return Cursor(cursor.mark, cursor.skip + len(marks), cursor.backwards)


def _back(cursor: Cursor, marks: list[str], beyond: str | None, size: int) -> Cursor | None:
    if cursor.mark is None and not cursor.skip:
        return None
    turned = not cursor.backwards
    if not marks:
        return Cursor(cursor.mark, 0, turned)
    edge = marks[0] if cursor.skip else cursor.mark
    for tied, mark in enumerate(marks):
        if mark != edge:
            return Cursor(mark, tied, turned)
    return Cursor(beyond, size if beyond is None else 0, turned)
