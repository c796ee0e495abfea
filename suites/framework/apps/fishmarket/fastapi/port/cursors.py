"""The cursors that clients hold: their encoding must not change."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, urlencode

from port.errors import ApiError
from starlette.datastructures import URL

LONGEST_SKIP = 1000


@dataclass(frozen=True)
class Cursor:
    """Start beyond the rows whose first sort key is `mark`, then skip some more."""

    mark: str | None = None
    skip: int = 0
    backwards: bool = False

    @classmethod
    def decode(cls, text: str) -> Self:
        try:
            parts = dict(parse_qsl(b64decode(text).decode("ascii"), keep_blank_values=True))
            skip, backwards = int(parts.get("o", 0)), bool(int(parts.get("r", 0)))
        except ValueError:
            raise ApiError(404, "Invalid cursor") from None
        if skip < 0:
            raise ApiError(404, "Invalid cursor")
        return cls(parts.get("p"), min(skip, LONGEST_SKIP), backwards)

    def link(self, url: URL) -> str:
        parts = {"o": self.skip or None, "r": 1 if self.backwards else None, "p": self.mark}
        text = b64encode(urlencode({key: value for key, value in parts.items() if value is not None}).encode()).decode()
        query = [pair for pair in parse_qsl(url.query, keep_blank_values=True) if pair[0] != "cursor"] + [("cursor", text)]
        return str(url.replace(query=urlencode(sorted(query, key=lambda pair: pair[0]))))
