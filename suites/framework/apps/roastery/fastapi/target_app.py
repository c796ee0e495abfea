"""The roastery's orders on FastAPI."""

from fastapi import FastAPI, Request, Response
from port import orders
from port.schema import Values
from port.web import Body, Resource, include

collection = Resource("/api/orders/")
order = Resource("/api/orders/{pk:int}/")
transition = Resource("/api/orders/{pk:int}/transition/")


@collection.on("GET")
def list_orders(request: Request) -> list[Values]:
    return orders.search(request.query_params.getlist("status"))


@collection.on("POST", status=201)
def create_order(body: Body, response: Response) -> Values:
    created = orders.create(body)
    response.headers["Location"] = f"/api/orders/{created['id']}/"
    return created


@order.on("GET")
def read_order(pk: int) -> Values:
    return orders.read(pk)


@order.on("PATCH")
def edit_order(pk: int, body: Body) -> Values:
    return orders.edit(pk, body)


@transition.on("POST")
def move_order(pk: int, body: Body) -> Values:
    return orders.move(pk, body)


app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, collection, order, transition)
