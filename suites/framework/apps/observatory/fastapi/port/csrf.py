"""The double-submit check for writes that a cookie authenticates."""

import string
from secrets import compare_digest

from django.conf import settings
from fastapi import Request
from port.errors import ApiError
from port.payload import Payload

ALPHABET = string.ascii_letters + string.digits
SECRET_LENGTH = 32


def check(request: Request, body: Payload) -> None:
    if request.method in ("GET", "HEAD", "OPTIONS", "TRACE"):
        return
    origin = request.headers.get("origin")
    if origin not in (None, f"{request.url.scheme}://{request.url.netloc}", *settings.CSRF_TRUSTED_ORIGINS):
        raise _refusal(f"Origin checking failed - {origin} does not match any trusted origins.")
    if "csrftoken" not in request.cookies:
        raise _refusal("CSRF cookie not set.")
    expected = _secret(request.cookies["csrftoken"], "CSRF cookie")
    if request.method == "POST":
        # The source looks for a form field here, so a body that it cannot parse is reported before the token.
        body.json()
    if "x-csrftoken" not in request.headers:
        raise _refusal("CSRF token missing.")
    place = "CSRF token from the 'X-Csrftoken' HTTP header"
    if not compare_digest(_secret(request.headers["x-csrftoken"], place), expected):
        raise _refusal(f"{place} incorrect.")


def _secret(token: str, place: str) -> str:
    """A token is the secret itself, or a mask followed by the secret shifted by that mask."""
    if len(token) not in (SECRET_LENGTH, 2 * SECRET_LENGTH):
        raise _refusal(f"{place} has incorrect length.")
    if not set(token) <= set(ALPHABET):
        raise _refusal(f"{place} has invalid characters.")
    if len(token) == SECRET_LENGTH:
        return token
    pairs = zip(token[:SECRET_LENGTH], token[SECRET_LENGTH:], strict=True)
    return "".join(ALPHABET[ALPHABET.index(shifted) - ALPHABET.index(mask)] for mask, shifted in pairs)


def _refusal(reason: str) -> ApiError:
    return ApiError(403, f"CSRF Failed: {reason}")
