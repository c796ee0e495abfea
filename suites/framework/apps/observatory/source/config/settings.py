"""The observatory's settings."""

from config import base
from config.base import *  # noqa: F403

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "rest_framework",
    "observatory",
]
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware", "django.contrib.auth.middleware.AuthenticationMiddleware"]
CSRF_TRUSTED_ORIGINS = ["https://dome.example.test"]
REST_FRAMEWORK = base.REST_FRAMEWORK | {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "observatory.authentication.ExpiringTokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
}
