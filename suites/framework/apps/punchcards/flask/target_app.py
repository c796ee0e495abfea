"""The punched card archive on Flask."""

from flask import Flask, Response
from port import cards
from port.schema import Values
from port.transport import formatted, submission
from port.web import include

collection = formatted("cards", "/api/cards")
card = formatted("card", "/api/cards/<int:pk>")
scan = formatted("scan", "/api/cards/<int:pk>/download")


@collection.on("GET")
def list_cards() -> list[Values]:
    return cards.catalogue()


@collection.on("POST")
def create_card() -> tuple[Values, int]:
    return cards.create(submission()), 201


@card.on("GET")
def read_card(pk: int) -> Values:
    return cards.read(pk)


@card.on("PATCH")
def change_card(pk: int) -> Values:
    return cards.change(pk, submission())


@card.on("DELETE")
def delete_card(pk: int) -> tuple[str, int]:
    cards.delete(pk)
    return "", 204


@scan.on("GET")
def download_scan(pk: int) -> Response:
    content, headers = cards.download(pk)
    return Response(content, headers=headers)


app = Flask(__name__)
include(app, collection, card, scan)
