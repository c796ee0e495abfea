"""The lot endpoints. As in the source, `search` narrows the lookup of a single lot too."""

from fastapi import Request, Response
from fishmarket.models import Lot
from port.caching import conditional
from port.cursors import Cursor
from port.errors import find
from port.filters import matching, sort_keys
from port.paging import cut, page_size
from port.schema import Values
from port.shapes import save, show
from port.web import Body, Resource

collection = Resource("/api/lots/")
item = Resource("/api/lots/{pk}/")


@collection.on("GET")
def list_lots(request: Request, search: str = "", ordering: str = "", cursor: str = "", size: str = "") -> Response:
    page = cut(matching(search), sort_keys(ordering), Cursor.decode(cursor), page_size(size))
    content = {
        "next": page.next and page.next.link(request.url),
        "previous": page.previous and page.previous.link(request.url),
        "results": [show(lot) for lot in page.lots],
    }
    return conditional(request, content)


@collection.on("POST", status=201)
def land_lot(body: Body) -> Values:
    return show(save(Lot(), body.json()))


@item.on("GET")
def read_lot(pk: str, request: Request, search: str = "") -> Response:
    return conditional(request, show(find(matching(search), pk=pk)))


@item.on("PUT", "PATCH")
def change_lot(pk: str, body: Body, request: Request, search: str = "") -> Values:
    return show(save(find(matching(search), pk=pk), body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def withdraw_lot(pk: str, search: str = "") -> None:
    find(matching(search), pk=pk).delete()
