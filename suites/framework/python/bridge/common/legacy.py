"""Starts the Django project as it is, for a control that only forwards requests to it."""

import os
from pathlib import Path

import django
from django.conf import settings

os.environ["DJANGO_SETTINGS_MODULE"] = Path(__file__).with_name("legacy-settings.txt").read_text().strip()
ENGINE = "django.db.backends.sqlite3"
kept = settings.DATABASES["default"] if settings.DATABASES["default"]["ENGINE"] == ENGINE else {}
settings.DATABASES["default"] = {**kept, "ENGINE": ENGINE, "NAME": os.environ["BENCH_DB_PATH"]}
settings.MEDIA_ROOT = os.environ["BENCH_MEDIA_ROOT"]
settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "testserver"]
django.setup()

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"]
