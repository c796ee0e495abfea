"""Conditional reads."""

import hashlib
import json

from django.utils.http import parse_etags
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from port.schema import Values


def conditional(request: Request, content: Values) -> Response:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    headers = {"ETag": f'"{digest[:16]}"', "Cache-Control": "private, max-age=30"}
    held = {tag.removeprefix("W/") for tag in parse_etags(request.headers.get("if-none-match", ""))}
    if held & {"*", headers["ETag"]}:
        return Response(status_code=304, headers=headers)
    return JSONResponse(content, headers=headers)
