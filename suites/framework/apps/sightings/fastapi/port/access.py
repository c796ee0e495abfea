"""Who is asking, and what they may do."""

from typing import Annotated

from fastapi import Depends, Header, Request
from port.errors import ApiError, find
from port.web import uses_orm
from sightings.models import Member, MemberToken, Sighting


def _challenge(message: str) -> ApiError:
    return ApiError(401, message, {"WWW-Authenticate": "Token"})


@uses_orm
def identify(authorization: Annotated[str, Header()] = "") -> Member | None:
    """Another scheme counts as no credentials, but a bad token is refused even for reading."""
    scheme, *keys = authorization.split() or [""]
    if scheme.lower() != "token":
        return None
    if not keys:
        raise _challenge("Invalid token header. No credentials provided.")
    if len(keys) > 1:
        raise _challenge("Invalid token header. Token string should not contain spaces.")
    token = MemberToken.objects.filter(key=keys[0]).first()
    if token is None:
        raise _challenge("Invalid token.")
    if not token.user.is_active:
        raise _challenge("User inactive or deleted.")
    return token.user


Visitor = Annotated[Member | None, Depends(identify)]


def signed_in(member: Visitor) -> Member:
    if member is None:
        raise _challenge("Authentication credentials were not provided.")
    return member


SignedIn = Annotated[Member, Depends(signed_in)]


def signed_in_to_write(request: Request, member: Visitor) -> None:
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        signed_in(member)


@uses_orm
def own_sighting(pk: str, member: SignedIn) -> Sighting:
    sighting = find(Sighting.objects.all(), pk=pk)
    if sighting.author != member:
        raise ApiError(403, "You do not have permission to perform this action.")
    return sighting


OwnSighting = Annotated[Sighting, Depends(own_sighting)]
