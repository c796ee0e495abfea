"""The sighting endpoints."""

from fastapi import Request
from port.access import OwnSighting, SignedIn, signed_in, signed_in_to_write
from port.errors import find
from port.schema import Values
from port.shapes import save, show
from port.web import Body, Resource
from sightings.models import Sighting

collection = Resource("/api/sightings/", signed_in_to_write)
mine = Resource("/api/sightings/mine/", signed_in)
item = Resource("/api/sightings/{pk}/", signed_in_to_write)


@collection.on("GET")
def list_sightings() -> list[Values]:
    return [show(sighting) for sighting in Sighting.objects.select_related("author")]


@collection.on("POST", status=201)
def log_sighting(member: SignedIn, body: Body) -> Values:
    return show(save(Sighting(author=member), body.json()))


@mine.on("GET")
def list_own_sightings(member: SignedIn) -> list[Values]:
    return [show(sighting) for sighting in member.sightings.all()]


@item.on("GET")
def read_sighting(pk: str) -> Values:
    return show(find(Sighting.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_sighting(sighting: OwnSighting, body: Body, request: Request) -> Values:
    return show(save(sighting, body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def delete_sighting(sighting: OwnSighting) -> None:
    sighting.delete()
