"""The trek planner's settings."""

from config.base import *  # noqa: F403

INSTALLED_APPS = ["rest_framework", "treks"]
