"""Bodies that may be JSON or a multipart form, and the files in them."""

import html
import re
from dataclasses import dataclass
from typing import Any

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.http import parse_header_parameters
from port.errors import ApiError
from port.payload import Payload


def is_multipart(payload: Payload) -> bool:
    return bool(payload.content) and parse_header_parameters(payload.content_type)[0] == "multipart/form-data"


def uploaded(filename: str | None, content_type: str | None, content: bytes) -> SimpleUploadedFile:
    """The client's folders are dropped from the name, and parameters from the type."""
    name = re.split(r"[/\\]", html.unescape(filename or ""))[-1]
    return SimpleUploadedFile(name, content, parse_header_parameters(content_type or "")[0])


@dataclass(frozen=True)
class Submission:
    """A body and, if it is a form, its parts. As with `Payload`, a 404 comes before any complaint about it."""

    payload: Payload
    parts: dict[str, Any]

    def data(self) -> Any:
        if not is_multipart(self.payload):
            return self.payload.json()
        if not parse_header_parameters(self.payload.content_type)[1].get("boundary"):
            raise ApiError(400, "Multipart form parse error - Invalid boundary in multipart: None")
        return self.parts
