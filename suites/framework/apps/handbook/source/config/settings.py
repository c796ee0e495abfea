"""The project's settings."""

from config.base import *  # noqa: F403

INSTALLED_APPS = ["rest_framework", "handbook"]
