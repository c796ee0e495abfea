"""The punched card archive on FastAPI."""

from fastapi import FastAPI, Response
from port import cards
from port.schema import Values
from port.transport import Form, spellings
from port.web import include


def list_cards() -> list[Values]:
    return cards.catalogue()


def create_card(form: Form) -> Values:
    return cards.create(form)


def read_card(pk: int) -> Values:
    return cards.read(pk)


def change_card(pk: int, form: Form) -> Values:
    return cards.change(pk, form)


def delete_card(pk: int) -> None:
    cards.delete(pk)


def download_scan(pk: int) -> Response:
    content, headers = cards.download(pk)
    return Response(content, headers=headers)


app = FastAPI(openapi_url=None, redirect_slashes=False)

for collection in spellings("/api/cards"):
    collection.on("GET")(list_cards)
    collection.on("POST", status=201)(create_card)
    include(app, collection)

for card in spellings("/api/cards/{pk:int}"):
    card.on("GET")(read_card)
    card.on("PATCH")(change_card)
    card.on("DELETE", status=204)(delete_card)
    include(app, card)

for scan in spellings("/api/cards/{pk:int}/download"):
    scan.on("GET")(download_scan)
    include(app, scan)
