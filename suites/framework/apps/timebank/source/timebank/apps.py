"""Connects the signal receivers at start-up."""

from importlib import import_module

from django.apps import AppConfig


class TimebankConfig(AppConfig):
    name = "timebank"

    def ready(self) -> None:
        import_module("timebank.signals")
