"""Cards and their scans."""

import hashlib
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils.http import content_disposition_header
from port import fields
from port.errors import ApiError, Invalid, find
from port.forms import Submission
from port.schema import Field, Values, validate
from punchcards.models import Card

MAX_BYTES = 32
MAX_NAME = 40
EXTENSIONS = (".bin", ".card", ".txt")
SLUG = fields.matches(r"^[-a-zA-Z0-9_]+$", 'Enter a valid "slug" consisting of letters, numbers, underscores or hyphens.')
# Stands in for an absent scan, which has its own message.
NO_FILE = object()


def parse_scan(scan: Any) -> UploadedFile:
    if scan is NO_FILE:
        raise Invalid("No file was submitted.")
    if not isinstance(scan, UploadedFile):
        raise Invalid("The submitted data was not a file. Check the encoding type on the form.")
    if not scan.size:
        raise Invalid("The submitted file is empty.")
    if len(scan.name) > MAX_NAME:
        raise Invalid(f"Ensure this filename has at most {MAX_NAME} characters (it has {len(scan.name)}).")
    problems = []
    if scan.size > MAX_BYTES:
        problems.append(f"A card holds at most {MAX_BYTES} bytes, not {scan.size}.")
    if not scan.name.lower().endswith(EXTENSIONS):
        problems.append(f"The name must end in one of: {', '.join(EXTENSIONS)}.")
    if problems:
        raise Invalid(problems)
    return scan


CHANGEABLE = {"title": Field(fields.text(40)), "scan": Field(parse_scan)}


def show(card: Card) -> Values:
    columns = {name: getattr(card, name) for name in ("id", "code", "title", "filename", "content_type", "size", "sha256")}
    return {**columns, "scan": card.scan.name or None}


def store(card: Card, values: Values) -> Values:
    card.title = values.get("title", card.title)
    if scan := values.get("scan"):
        card.scan.delete(save=False)
        card.scan, card.filename, card.content_type, card.size = scan, scan.name, scan.content_type, scan.size
        card.sha256 = hashlib.sha256(scan.read()).hexdigest()
    card.save()
    return show(card)


def catalogue() -> list[Values]:
    return [show(card) for card in Card.objects.all()]


def read(pk: int) -> Values:
    return show(find(Card.objects.all(), pk=pk))


def create(submission: Submission) -> Values:
    data = submission.data()
    code = Field(fields.text(20, fields.unique(Card, "code", None), last=SLUG))
    values = validate({"code": code, **CHANGEABLE}, {"scan": NO_FILE, **data} if isinstance(data, dict) else data)
    return store(Card(code=values["code"]), values)


def change(pk: int, submission: Submission) -> Values:
    card = find(Card.objects.all(), pk=pk)
    return store(card, validate(CHANGEABLE, submission.data(), partial=True))


def delete(pk: int) -> None:
    card = find(Card.objects.all(), pk=pk)
    card.scan.delete(save=False)
    card.delete()


def download(pk: int) -> tuple[bytes, dict[str, str]]:
    """The scan's bytes, and the headers to send with them."""
    card = find(Card.objects.all(), pk=pk)
    if not card.scan:
        raise ApiError(404, "This card has not been scanned yet.")
    headers = {
        "Content-Type": card.content_type,
        "Content-Disposition": content_disposition_header(True, card.filename),
        "X-Content-SHA256": card.sha256,
    }
    with card.scan.open() as scan:
        return scan.read(), headers
