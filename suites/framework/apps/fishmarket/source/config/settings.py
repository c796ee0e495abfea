"""The fish market's settings."""

from config.base import *  # noqa: F403

INSTALLED_APPS = ["rest_framework", "fishmarket"]
TIME_ZONE = "Asia/Tokyo"
