"""Bearer tokens that expire."""

from django.contrib.auth.models import User
from django.utils import timezone
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from observatory.models import AccessToken


class ExpiringTokenAuthentication(TokenAuthentication):
    keyword = "Bearer"
    model = AccessToken

    def authenticate_credentials(self, key: str) -> tuple[User, AccessToken]:
        user, token = super().authenticate_credentials(key)
        if token.expires_at <= timezone.now():
            raise AuthenticationFailed("This token has expired.")
        return user, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="observatory"'
