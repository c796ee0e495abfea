"""Flask's side of forms and formats."""

from typing import Any

from flask import Response, g, request
from port import formats
from port.forms import Submission, uploaded
from port.web import Resource, payload


def submission() -> Submission:
    # The body is read first, so that Werkzeug keeps it for its form parser.
    body = payload()
    parts: dict[str, Any] = {name: values[-1] for name, values in request.form.lists()}
    for name, (*_, file) in request.files.lists():
        parts[name] = uploaded(file.filename, file.content_type, file.read())
    return Submission(body, parts)


def take_suffix(endpoint: str | None, arguments: dict[str, Any] | None) -> None:
    g.suffix = (arguments or {}).pop("suffix", None)


def choose_format() -> None:
    name = g.suffix or request.args.get("format")
    g.enveloped = formats.negotiate(name, request.headers.get("Accept", "*/*")) == formats.ENVELOPED


def apply_format(response: Response) -> Response:
    response.headers["Vary"] = "Accept"
    # A downloaded scan is never wrapped, even one that is JSON.
    if g.get("enveloped") and response.is_json and "Content-Disposition" not in response.headers:
        response.data = formats.envelope(response.status_code, response.data)
        response.content_type = formats.ENVELOPED
    return response


def formatted(name: str, stem: str) -> Resource:
    """A resource whose path ends in a slash or in a format's suffix."""
    resource = Resource(name, f"{stem}/", f"{stem}.<suffix>", f"{stem}.<suffix>/", guard=choose_format)
    resource.url_value_preprocessor(take_suffix)
    resource.after_request(apply_format)
    return resource
