"""The two formats of a reply: plain JSON, and JSON in an envelope."""

import json

from port.errors import ApiError

PLAIN = "application/json"
ENVELOPED = "application/vnd.punchcards+json"
FORMATS = {"json": PLAIN, "api": ENVELOPED}


def negotiate(name: str | None, accept: str) -> str:
    """The media type of the reply. `name` comes from a suffix or from `?format=`. Weights in `Accept` count for nothing."""
    if name and name not in FORMATS:
        raise ApiError(404, "Not found.")
    offers = [FORMATS[name]] if name else list(FORMATS.values())
    wanted = {item.partition(";")[0].strip().lower() for item in accept.split(",")}
    for offer in offers:
        if offer in wanted:
            return offer
    if wanted & {"application/*", "*/*"}:
        return offers[0]
    raise ApiError(406, "Could not satisfy the request Accept header.")


def envelope(status: int, plain: bytes) -> bytes:
    return json.dumps({"status": status, "errors" if status >= 400 else "data": json.loads(plain)}).encode()
