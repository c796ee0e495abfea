import hashlib

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from canteen.models import ApiKey, School


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[School, ApiKey] | None:
        secret = request.headers.get("X-Api-Key")
        if not secret:
            return None
        key = ApiKey.objects.filter(sha256=hashlib.sha256(secret.encode()).hexdigest()).first()
        if key is None:
            raise AuthenticationFailed("Unknown API key.")
        if key.revoked:
            raise AuthenticationFailed("This API key was revoked.")
        return key.school, key

    def authenticate_header(self, request: Request) -> str:
        return 'ApiKey realm="canteen"'


class KeyPermission(BasePermission):
    message = "This API key can only read."

    def has_permission(self, request: Request, view: APIView) -> bool:
        return request.auth is not None and (request.method in SAFE_METHODS or request.auth.may_transfer)
