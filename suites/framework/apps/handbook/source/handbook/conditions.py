"""Conditional requests: If-None-Match compares tags weakly, and If-Match strongly."""

from django.utils.http import parse_etags
from rest_framework.request import Request


def client_has(request: Request, etag: str) -> bool:
    tags = parse_etags(request.headers.get("If-None-Match", ""))
    return tags == ["*"] or etag in (tag.removeprefix("W/") for tag in tags)


def write_refusal(request: Request, etag: str) -> tuple[int, str] | None:
    header = request.headers.get("If-Match")
    if not header:
        return 428, "Send If-Match with the ETag of the revision that you edited."
    tags = parse_etags(header)
    if tags != ["*"] and etag not in tags:
        return 412, "The page has changed since you read it."
    if client_has(request, etag):
        return 412, "The page is at a revision that If-None-Match rules out."
    return None
