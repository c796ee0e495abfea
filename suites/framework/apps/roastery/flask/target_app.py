"""The roastery's orders on Flask."""

from flask import Flask, request
from flask.typing import ResponseReturnValue
from port import orders
from port.schema import Values
from port.web import Resource, include, payload

collection = Resource("orders", "/api/orders/")
order = Resource("order", "/api/orders/<int:pk>/")
transition = Resource("transition", "/api/orders/<int:pk>/transition/")


@collection.on("GET")
def list_orders() -> list[Values]:
    return orders.search(request.args.getlist("status"))


@collection.on("POST")
def create_order() -> ResponseReturnValue:
    created = orders.create(payload())
    return created, 201, {"Location": f"/api/orders/{created['id']}/"}


@order.on("GET")
def read_order(pk: int) -> Values:
    return orders.read(pk)


@order.on("PATCH")
def edit_order(pk: int) -> Values:
    return orders.edit(pk, payload())


@transition.on("POST")
def move_order(pk: int) -> Values:
    return orders.move(pk, payload())


app = Flask(__name__)
include(app, collection, order, transition)
