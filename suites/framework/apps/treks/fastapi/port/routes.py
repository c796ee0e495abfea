"""The trek endpoints."""

from fastapi import Request
from port.errors import find
from port.schema import Values
from port.shapes import parse, show
from port.store import save
from port.web import Body, Resource
from treks.models import Trek, Waypoint

collection = Resource("/api/treks/")
item = Resource("/api/treks/{pk}/")
water = Resource("/api/treks/{pk}/water/")


@collection.on("GET")
def list_treks() -> list[Values]:
    return [show(trek) for trek in Trek.objects.all()]


@collection.on("POST", status=201)
def create_trek(body: Body) -> Values:
    trek = Trek()
    return show(save(trek, parse(trek, body.json())))


@item.on("GET")
def read_trek(pk: str) -> Values:
    return show(find(Trek.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_trek(pk: str, body: Body, request: Request) -> Values:
    trek = find(Trek.objects.all(), pk=pk)
    return show(save(trek, parse(trek, body.json(), partial=request.method == "PATCH")))


@item.on("DELETE", status=204)
def delete_trek(pk: str) -> None:
    find(Trek.objects.all(), pk=pk).delete()


@water.on("GET")
def list_water(pk: str) -> list[Values]:
    springs = Waypoint.objects.filter(stage__trek=find(Trek.objects.all(), pk=pk), has_water=True)
    return [{"day": spring.stage.day, "name": spring.name} for spring in springs.order_by("stage__day", "position")]
