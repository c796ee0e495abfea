"""Conditional requests: If-None-Match compares tags weakly, and If-Match strongly."""

# Werkzeug's own parser would accept a tag without its quotes.
from django.utils.http import parse_etags
from flask import request
from port.errors import ApiError


def client_has(etag: str) -> bool:
    tags = parse_etags(request.headers.get("If-None-Match", ""))
    return tags == ["*"] or etag in (tag.removeprefix("W/") for tag in tags)


def check_write(etag: str) -> None:
    header = request.headers.get("If-Match")
    if not header:
        raise ApiError(428, "Send If-Match with the ETag of the revision that you edited.")
    tags = parse_etags(header)
    if tags != ["*"] and etag not in tags:
        raise ApiError(412, "The page has changed since you read it.", {"ETag": etag})
    if client_has(etag):
        raise ApiError(412, "The page is at a revision that If-None-Match rules out.", {"ETag": etag})
