"""Query parameters. Of a repeated one the last value counts, and an empty one is absent."""

from collections.abc import Iterable

from django.db.models import Q
from port import fields
from port.schema import Field, Parser, Values, validate, whole

type Pairs = Iterable[tuple[str, str]]


def parameters(pairs: Pairs, **parsers: Parser) -> Values:
    """The period's two ends, and the parameters in `parsers`."""
    schema = {name: Field(parse) for name, parse in {"since": fields.day, "until": fields.day, **parsers}.items()}
    query = validate(schema, {name: value for name, value in dict(pairs).items() if value}, partial=True)
    if "since" in query and "until" in query and query["since"] > query["until"]:
        raise whole("The period ends before it starts.")
    return query


def period(query: Values, field: str) -> Q:
    lookups = {"since": f"{field}__gte", "until": f"{field}__lte"}
    return Q(**{lookup: query[name] for name, lookup in lookups.items() if name in query})
