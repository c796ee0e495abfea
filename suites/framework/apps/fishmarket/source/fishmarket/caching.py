"""Conditional reads."""

import hashlib
import json

from django.utils.http import parse_etags
from rest_framework.request import Request
from rest_framework.response import Response


def conditional(request: Request, response: Response) -> Response:
    """Tag a reply by its content, and leave the content out if the client already has it."""
    digest = hashlib.sha256(json.dumps(response.data, sort_keys=True).encode()).hexdigest()
    headers = {"ETag": f'"{digest[:16]}"', "Cache-Control": "private, max-age=30"}
    held = {tag.removeprefix("W/") for tag in parse_etags(request.headers.get("If-None-Match", ""))}
    if held & {"*", headers["ETag"]}:
        return Response(status=304, headers=headers)
    return Response(response.data, headers=headers)
