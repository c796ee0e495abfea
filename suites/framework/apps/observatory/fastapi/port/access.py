"""Who is asking: a bearer token first, and the session cookie only when no token was offered."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated

from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone
from fastapi import Depends, Request
from observatory.models import AccessToken
from port import csrf
from port.errors import ApiError
from port.web import Body, uses_orm


@dataclass(frozen=True)
class SignIn:
    user: User
    credential: AccessToken | SessionStore


def _challenge(message: str) -> ApiError:
    return ApiError(401, message, {"WWW-Authenticate": 'Bearer realm="observatory"'})


def _by_token(keys: list[str]) -> SignIn:
    if not keys:
        raise _challenge("Invalid token header. No credentials provided.")
    if len(keys) > 1:
        raise _challenge("Invalid token header. Token string should not contain spaces.")
    token = AccessToken.objects.filter(key=keys[0]).first()
    if token is None:
        raise _challenge("Invalid token.")
    if not token.user.is_active:
        raise _challenge("User inactive or deleted.")
    if token.expires_at <= timezone.now():
        raise _challenge("This token has expired.")
    return SignIn(token.user, token)


@uses_orm
def identify(request: Request, body: Body) -> SignIn | None:
    scheme, *keys = request.headers.get("authorization", "").split() or [""]
    if scheme.lower() == "bearer":
        return _by_token(keys)
    session = SessionStore(request.cookies.get("sessionid"))
    # `get_user` needs only the session. It also deletes one that predates a change of password.
    user = get_user(SimpleNamespace(session=session))
    if not user.is_active:
        return None
    csrf.check(request, body)
    return SignIn(user, session)


Visitor = Annotated[SignIn | None, Depends(identify)]


def signed_in(sign_in: Visitor) -> SignIn:
    if sign_in is None:
        raise _challenge("Authentication credentials were not provided.")
    return sign_in


SignedIn = Annotated[SignIn, Depends(signed_in)]


def signed_in_unless_reading(request: Request, sign_in: Visitor) -> None:
    if request.method not in ("GET", "HEAD"):
        signed_in(sign_in)
