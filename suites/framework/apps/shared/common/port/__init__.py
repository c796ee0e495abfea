"""The new request layer. Importing it starts Django's ORM, so that its modules can import models."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "port.settings"
django.setup()
