"""The project's settings, less the request layer that is being replaced."""

from config import settings as project
from config.settings import *  # noqa: F403

INSTALLED_APPS = [name for name in project.INSTALLED_APPS if not name.startswith("rest_")]
MIDDLEWARE: list[str] = []
ROOT_URLCONF = None
