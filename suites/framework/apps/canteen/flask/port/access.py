"""API keys, which name a school and may be limited to reading."""

import hashlib

from canteen.models import ApiKey
from flask import g, request
from port.errors import ApiError


def unauthorised(message: str) -> ApiError:
    return ApiError(401, message, {"WWW-Authenticate": 'ApiKey realm="canteen"'})


def require_key() -> None:
    secret = request.headers.get("X-Api-Key")
    if not secret:
        raise unauthorised("Authentication credentials were not provided.")
    key = ApiKey.objects.filter(sha256=hashlib.sha256(secret.encode()).hexdigest()).first()
    if key is None:
        raise unauthorised("Unknown API key.")
    if key.revoked:
        raise unauthorised("This API key was revoked.")
    if request.method not in ("GET", "HEAD", "OPTIONS") and not key.may_transfer:
        raise ApiError(403, "This API key can only read.")
    g.key = key
