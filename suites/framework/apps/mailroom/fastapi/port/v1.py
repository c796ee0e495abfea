"""Version 1: envelopes, its own errors, and addresses matched in any case."""

from typing import Any

from fastapi import Response
from mailroom.models import Alias
from port.aliases import ADDRESS, MAILBOX, address_field
from port.errors import ApiError, Invalid
from port.schema import Values, validate
from port.web import Body, Resource

collection = Resource("/v1/aliases")
item = Resource(f"/v1/aliases/{ADDRESS}")


def show(alias: Alias) -> Values:
    return {"address": alias.address, "to": alias.mailbox}


def write(alias: Alias, data: Any) -> Values:
    try:
        values = validate({"address": address_field(alias), "to": MAILBOX}, data)
    except Invalid as error:
        raise ApiError(422, {"error": "invalid", "fields": error.body}) from None
    alias.address, alias.mailbox = values["address"], values["to"]
    alias.save()
    return {"alias": show(alias)}


def look_up(address: str) -> Alias | None:
    return Alias.objects.filter(address__iexact=address).first()


def existing(address: str) -> Alias:
    if alias := look_up(address):
        return alias
    raise ApiError(404, {"error": "unknown", "address": address})


@collection.on("GET")
def list_aliases(to: str | None = None) -> Values:
    rows = Alias.objects.all() if to is None else Alias.objects.filter(mailbox=to)
    return {"count": len(rows), "aliases": [show(alias) for alias in rows]}


@collection.on("POST", status=201)
def create_alias(body: Body) -> Values:
    return write(Alias(), body.json())


@item.on("GET")
def read_alias(address: str) -> Values:
    return {"alias": show(existing(address))}


@item.on("PUT")
def put_alias(address: str, body: Body, response: Response) -> Values:
    alias, data = look_up(address) or Alias(address=address), body.json()
    response.status_code = 200 if alias.pk else 201
    return write(alias, (data if isinstance(data, dict) else {}) | {"address": alias.address})


@item.on("DELETE")
def delete_alias(address: str) -> Values:
    alias = existing(address)
    alias.delete()
    return {"deleted": alias.address}
