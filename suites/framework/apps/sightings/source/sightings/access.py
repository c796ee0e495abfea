"""Who is asking, and what they may do."""

from rest_framework.authentication import TokenAuthentication
from rest_framework.permissions import SAFE_METHODS, IsAuthenticatedOrReadOnly
from rest_framework.request import Request
from rest_framework.views import APIView

from sightings.models import MemberToken, Sighting


class MemberTokenAuthentication(TokenAuthentication):
    model = MemberToken


class IsAuthorOrReadOnly(IsAuthenticatedOrReadOnly):
    def has_object_permission(self, request: Request, view: APIView, sighting: Sighting) -> bool:
        return request.method in SAFE_METHODS or sighting.author == request.user
