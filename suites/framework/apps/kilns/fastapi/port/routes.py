"""The kiln endpoints."""

from fastapi import Request
from kilns.models import Kiln
from port.errors import find
from port.schema import Values
from port.shapes import save, show
from port.web import Body, Resource

collection = Resource("/api/kilns/")
item = Resource("/api/kilns/{pk}/")


@collection.on("GET")
def list_kilns() -> list[Values]:
    return [show(kiln) for kiln in Kiln.objects.all()]


@collection.on("POST", status=201)
def create_kiln(body: Body) -> Values:
    return show(save(Kiln(), body.json()))


@item.on("GET")
def read_kiln(pk: str) -> Values:
    return show(find(Kiln.objects.all(), pk=pk))


@item.on("PUT", "PATCH")
def change_kiln(pk: str, body: Body, request: Request) -> Values:
    return show(save(find(Kiln.objects.all(), pk=pk), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def delete_kiln(pk: str) -> None:
    find(Kiln.objects.all(), pk=pk).delete()
