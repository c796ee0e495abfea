"""A request's JSON body."""

import json
from dataclasses import dataclass
from typing import Any, NoReturn

from port.errors import ApiError


@dataclass(frozen=True)
class Payload:
    """Parsed on demand, because a 401, 403 or 404 comes before any complaint about the body."""

    content_type: str
    content: bytes

    def json(self) -> Any:
        if not self.content:
            return {}
        if self.content_type.partition(";")[0].strip().lower() != "application/json":
            raise ApiError(415, f'Unsupported media type "{self.content_type}" in request.')
        try:
            return json.loads(self.content.decode(), parse_constant=_refuse_constant)
        except ValueError as error:
            raise ApiError(400, f"JSON parse error - {error}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"Out of range float values are not JSON compliant: {name!r}")
