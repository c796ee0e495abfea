"""Pages and their revisions."""

from typing import Any

from django.db import transaction
from flask import request
from flask.typing import ResponseReturnValue
from handbook.models import Page, Revision
from port import fields
from port.conditions import check_write, client_has
from port.errors import Invalid, find
from port.schema import Field, Values, validate
from port.web import Resource, payload

MAX_TEXT = 200

pages = Resource("pages", "/api/pages/<slug>/")
revisions = Resource("revisions", "/api/pages/<slug>/revisions/<int:number>/")


def parse_text(raw: Any) -> str:
    """Untrimmed, because indentation and final newlines are part of a page."""
    if type(raw) not in (str, int, float):
        raise Invalid("Not a valid string.")
    text, complaints = str(raw), []
    if len(text) > MAX_TEXT:
        complaints.append(f"Ensure this field has no more than {MAX_TEXT} characters.")
    if "\0" in text:
        complaints.append("Null characters are not allowed.")
    if complaints:
        raise Invalid(complaints)
    return text


EDIT = {"title": Field(fields.text(40)), "text": Field(parse_text), "comment": Field(fields.text(40, blank=True), required=False)}


def show(page: Page) -> Values:
    return {"slug": page.slug, "title": page.title, "text": page.text, "revision": page.revision}


def page_headers(page: Page) -> dict[str, str]:
    return {"ETag": f'"{page.slug}.{page.revision}"', "Cache-Control": "no-cache"}


def unless_cached(shown: Values, headers: dict[str, str]) -> ResponseReturnValue:
    return ("", 304, headers) if client_has(headers["ETag"]) else (shown, headers)


@pages.on("GET")
def read_page(slug: str) -> ResponseReturnValue:
    page = find(Page.objects.all(), slug=slug)
    return unless_cached(show(page), page_headers(page))


@pages.on("PUT", "PATCH")
def write_page(slug: str) -> ResponseReturnValue:
    with transaction.atomic():
        page = find(Page.objects.select_for_update(), slug=slug)
        values = validate(EDIT, payload().json(), partial=request.method == "PATCH")
        check_write(page_headers(page)["ETag"])
        title, text = values.get("title", page.title), values.get("text", page.text)
        if (title, text) != (page.title, page.text):
            page.title, page.text, page.revision = title, text, page.revision + 1
            page.save()
            page.revisions.create(number=page.revision, title=title, text=text, comment=values.get("comment", ""))
    return show(page), page_headers(page)


@revisions.on("GET")
def read_revision(slug: str, number: int) -> ResponseReturnValue:
    revision = find(Revision.objects.all(), page__slug=slug, number=number)
    shown = {"number": revision.number, "title": revision.title, "text": revision.text, "comment": revision.comment}
    return unless_cached(shown, {"ETag": f'"{slug}.{number}"', "Cache-Control": "max-age=31536000, immutable"})
