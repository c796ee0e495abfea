"""Validation of objects and lists, which gathers every error before it reports any."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from port.errors import Invalid

type Parser = Callable[[Any], Any]
type Values = dict[str, Any]


@dataclass(frozen=True)
class Field:
    """One key of an object. `then` is a further rule, which sees the parsed value and returns the one to keep."""

    parse: Parser
    required: bool = True
    nullable: bool = False
    then: Parser | None = None

    def clean(self, raw: Any) -> Any:
        if raw is None and not self.nullable:
            raise Invalid("This field may not be null.")
        value = None if raw is None else self.parse(raw)
        return self.then(value) if self.then else value


def whole(message: str) -> Invalid:
    """An error that belongs to no single field."""
    return Invalid({"non_field_errors": [message]})


def validate(fields: Mapping[str, Field], data: Any, *, partial: bool = False) -> Values:
    """The parsed values of the known keys. With `partial`, none is required."""
    if data is None:
        raise whole("No data provided")
    if not isinstance(data, dict):
        raise whole(f"Invalid data. Expected a dictionary, but got {type(data).__name__}.")
    values, errors = {}, {}
    for name, field in fields.items():
        if name in data:
            try:
                values[name] = field.clean(data[name])
            except Invalid as error:
                errors[name] = error.body
        elif field.required and not partial:
            errors[name] = ["This field is required."]
    if errors:
        raise Invalid(errors)
    return values


def many(parse: Parser, *, empty: bool = True, max_length: int | None = None) -> Parser:
    """A list of objects, whose errors are keyed by index."""

    def parse_list(data: Any) -> list[Any]:
        if not isinstance(data, list):
            raise whole(f'Expected a list of items but got type "{type(data).__name__}".')
        if not data and not empty:
            raise whole("This list may not be empty.")
        if max_length is not None and len(data) > max_length:
            raise whole(f"Ensure this field has no more than {max_length} elements.")
        items, errors = [], {}
        for index, raw in enumerate(data):
            try:
                items.append(Field(parse).clean(raw))
            except Invalid as error:
                errors[str(index)] = error.body
        if errors:
            raise Invalid(errors)
        return items

    return parse_list
