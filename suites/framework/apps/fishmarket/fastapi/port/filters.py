"""What the `search` and `ordering` parameters mean."""

from collections.abc import Iterator

from django.db.models import Q, QuerySet
from django.utils.text import smart_split, unescape_string_literal
from fishmarket.models import Lot

SORTABLE = ("landed_at", "yen_per_kg", "species")


def matching(search: str) -> QuerySet[Lot]:
    """Every term must be in the species or start the harbour."""
    return Lot.objects.filter(*(Q(species__icontains=term) | Q(harbour__istartswith=term) for term in _terms(search)))


def _terms(search: str) -> Iterator[str]:
    for piece in smart_split(search):
        piece = piece.strip(",")
        if piece.startswith(('"', "'")) and piece.endswith(piece[0]):
            yield unescape_string_literal(piece)
        else:
            yield from (term.strip() for term in piece.split(","))


def sort_keys(ordering: str) -> list[str]:
    """Unknown keys are dropped, and the id breaks ties."""
    keys = [key for key in map(str.strip, ordering.split(",")) if key.removeprefix("-") in SORTABLE]
    return [*(keys or ["-landed_at"]), "id"]
