"""Describes or ends the sign-in that a request used."""

from observatory.models import AccessToken
from port.access import SignedIn, signed_in
from port.schema import Values
from port.web import Resource

current = Resource("/api/sign-in/", signed_in)


@current.on("GET")
def describe(caller: SignedIn) -> Values:
    return {"username": caller.user.username, "via": "token" if isinstance(caller.credential, AccessToken) else "cookie"}


@current.on("DELETE", status=204)
def sign_out(caller: SignedIn) -> None:
    caller.credential.delete()
