"""The Django project: its start, and its first rows."""

import json
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType


def start(settings_module: str) -> None:
    """Start Django on the given database and media folder, also for a project whose settings name others."""
    import django
    from django.conf import settings

    os.environ["DJANGO_SETTINGS_MODULE"] = settings_module
    engine, database = "django.db.backends.sqlite3", settings.DATABASES.get("default", {})
    kept = database if database.get("ENGINE") == engine else {}
    settings.DATABASES["default"] = {**kept, "ENGINE": engine, "NAME": os.environ["BENCH_DB_PATH"]}
    settings.MEDIA_ROOT = os.environ["BENCH_MEDIA_ROOT"]
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "testserver"]
    django.setup()


def seed(settings_module: str, script: Path | None, fixture: str | None) -> None:
    from django.core.management import call_command
    from django.db import connections

    start(settings_module)
    call_command("migrate", interactive=False, verbosity=0, run_syncdb=True)
    if script:
        fill = runpy.run_path(str(script)).get("seed")
        if not callable(fill):
            sys.exit("the seed script must define a function `seed()`")
        fill(*([fixture] if fixture else []))
    connections.close_all()


def seed_by_driver(driver: Path, fixture: str | None) -> None:
    """A driver seeds and then plays one scenario, so it gets one that changes nothing."""
    # All that drivers import of their harness is its look at side effects, which is not wanted here.
    effects = ModuleType("sanka_bench.workspace_effects")
    vars(effects).update(workspace_snapshot=lambda *_: {}, workspace_changes=lambda *_: [])
    sys.modules.update({"sanka_bench": ModuleType("sanka_bench"), effects.__name__: effects})
    request = {"id": "seed", "method": "GET", "path": "/no-such-path-of-any-project"}
    scenario = json.dumps(request | ({"fixture": fixture} if fixture else {}))
    database = os.environ["BENCH_DB_PATH"]
    sys.argv = [str(driver), "--mode", "source", "--workspace", os.getcwd(), "--scenario", scenario, "--database", database]
    runpy.run_path(str(driver), run_name="__main__")
