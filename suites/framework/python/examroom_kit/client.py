"""Sends a scenario's requests, for the checks that run beside the project. examroom's grader has its own client."""

import base64
import http.client
import json
import socket
from pathlib import Path
from typing import Any
from urllib.parse import quote

from examroom_kit import routes

type Request = dict[str, Any]


def send(server: Path, request: Request, ignored: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reply, and the route that served it."""
    body, kind = encode(request)
    headers = {"host": "testserver", **({"content-type": kind} if kind else {})}
    headers.update({name.lower(): str(value) for name, value in request.get("headers", {}).items()})
    connection = http.client.HTTPConnection("testserver")
    connection.sock = socket.socket(socket.AF_UNIX)
    try:
        connection.sock.settimeout(30)
        connection.sock.connect(str(server))
        connection.request(request["method"], quote(request["path"], safe=bytes(range(33, 127))), body, headers)
        response = connection.getresponse()
        content = response.read()
    finally:
        connection.close()
    reply = {
        "status": response.status,
        "headers": {name.lower(): response.getheader(name) for name in request.get("capture_headers", [])},
        "media type": response.getheader("content-type", "").split(";")[0].strip().lower() if content else None,
        "body": decode(content, request, ignored),
    }
    return reply, json.loads(response.getheader(routes.HEADER) or "{}")


def encode(request: Request) -> tuple[bytes | None, str | None]:
    if "raw_body" in request:
        return request["raw_body"].encode(), None
    if "multipart" not in request:
        return (None, None) if request.get("body") is None else (json.dumps(request["body"]).encode(), "application/json")
    form = request["multipart"]
    boundary = form.get("boundary", "SankaBenchBoundary")
    start = f"--{boundary}\r\nContent-Disposition: form-data; name="
    parts = [f'{start}"{name}"\r\n\r\n{value}'.encode() for name, value in form.get("fields", {}).items()]
    for file in form.get("files", []):
        kind = file.get("content_type", "application/octet-stream")
        head = f'{start}"{file["field"]}"; filename="{file["filename"]}"\r\nContent-Type: {kind}\r\n\r\n'
        parts.append(head.encode() + base64.b64decode(file["content_b64"]))
    return b"\r\n".join([*parts, f"--{boundary}--\r\n".encode()]), f"multipart/form-data; boundary={boundary}"


def decode(content: bytes, request: Request, ignored: list[str]) -> dict[str, Any]:
    def masked(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: "(ignored)" if name in ignored else value for name, value in fields.items()}

    if request.get("response_body") != "base64":
        try:
            return {"json": json.loads(content, object_hook=masked)}
        except ValueError:
            pass
    return {"bytes": repr(content)}
