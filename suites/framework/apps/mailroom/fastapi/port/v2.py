"""Version 2: sees only enabled aliases, and disables instead of deleting."""

from fastapi import Request, Response
from mailroom.models import Alias
from port.aliases import ADDRESS, save, show
from port.errors import find
from port.schema import Values
from port.web import Body, Resource

collection = Resource("/v2/aliases/")
item = Resource(f"/v2/aliases/{ADDRESS}/")


def enabled_alias(address: str) -> Alias:
    return find(Alias.objects.filter(enabled=True), address=address)


@collection.on("GET")
def list_aliases(response: Response) -> list[Values]:
    rows = Alias.objects.filter(enabled=True)
    response.headers["X-Total-Count"] = str(len(rows))
    return [show(alias) for alias in rows]


@collection.on("POST", status=201)
def create_alias(body: Body, request: Request, response: Response) -> Values:
    alias = save(Alias(), body.json())
    response.headers["Location"] = f"{request.base_url}v2/aliases/{alias.address}/"
    return show(alias)


@item.on("GET")
def read_alias(address: str) -> Values:
    return show(enabled_alias(address))


@item.on("PUT", "PATCH")
def change_alias(address: str, body: Body, request: Request) -> Values:
    return show(save(enabled_alias(address), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def disable_alias(address: str) -> None:
    alias = enabled_alias(address)
    alias.enabled = False
    alias.save()
