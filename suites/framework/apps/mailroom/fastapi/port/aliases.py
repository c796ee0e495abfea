"""What the three versions share: the address in a path, and an alias's fields."""

from typing import Any

from mailroom.models import ADDRESS_PATTERN, Alias
from port import fields
from port.schema import Field, Values, validate
from starlette.convertors import StringConvertor, register_url_convertor


class AddressConvertor(StringConvertor):
    regex = ADDRESS_PATTERN


register_url_convertor("address", AddressConvertor())

ADDRESS = "{address:address}"
MAILBOX = Field(fields.text(20))


def address_field(alias: Alias) -> Field:
    spelling = fields.matches(rf"^{ADDRESS_PATTERN}\Z", "Use letters, digits and _.+@- only.")
    return Field(fields.text(60, spelling, fields.unique(Alias, "address", alias)))


def show(alias: Alias) -> Values:
    return {"id": alias.pk, "address": alias.address, "mailbox": alias.mailbox, "enabled": alias.enabled}


def save(alias: Alias, data: Any, *, partial: bool = False) -> Alias:
    schema = {"address": address_field(alias), "mailbox": MAILBOX, "enabled": Field(fields.boolean, required=False)}
    for name, value in validate(schema, data, partial=partial).items():
        setattr(alias, name, value)
    alias.save()
    return alias
