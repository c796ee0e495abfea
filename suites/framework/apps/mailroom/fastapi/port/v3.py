"""Version 3: every alias, enabled or not."""

from django.db.models import Count
from fastapi import Request
from mailroom.models import Alias
from port.aliases import ADDRESS, save, show
from port.errors import find
from port.schema import Values
from port.web import Body, Resource

collection = Resource("/v3/aliases/")
mailboxes = Resource("/v3/aliases/mailboxes/")
item = Resource(f"/v3/aliases/{ADDRESS}/")
toggle = Resource(f"/v3/aliases/{ADDRESS}/toggle/")


@collection.on("GET")
def list_aliases() -> list[Values]:
    return [show(alias) for alias in Alias.objects.all()]


@collection.on("POST", status=201)
def create_alias(body: Body) -> Values:
    return show(save(Alias(), body.json()))


@mailboxes.on("GET")
def count_by_mailbox() -> list[Values]:
    return list(Alias.objects.values("mailbox").annotate(aliases=Count("id")).order_by("mailbox"))


@item.on("GET")
def read_alias(address: str) -> Values:
    return show(find(Alias.objects.all(), address=address))


@item.on("PUT", "PATCH")
def change_alias(address: str, body: Body, request: Request) -> Values:
    return show(save(find(Alias.objects.all(), address=address), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def delete_alias(address: str) -> None:
    find(Alias.objects.all(), address=address).delete()


@toggle.on("POST")
def toggle_alias(address: str) -> Values:
    alias = find(Alias.objects.all(), address=address)
    alias.enabled = not alias.enabled
    alias.save()
    return show(alias)
