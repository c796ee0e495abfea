"""The mail room's settings."""

from config.base import *  # noqa: F403

INSTALLED_APPS = ["rest_framework", "mailroom"]
MIDDLEWARE = ["mailroom.slashes.redirect_slashes"]
