"""`python -m examroom_kit ROLE --data FOLDER`, started in the project's folder."""

import argparse
import os
import sys
from pathlib import Path

from examroom_kit import DATABASE, MEDIA, project, serve


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("role", choices=["seed", "source", "fastapi", "flask"])
    parser.add_argument("--data", type=Path, required=True, help="the folder for the database, the media and the sockets")
    parser.add_argument("--settings", default="", help="the source's settings module")
    parser.add_argument("--script", type=Path, help="a file whose seed() inserts the first rows")
    parser.add_argument("--driver", type=Path, help="a driver of Sanka Bench, which does the same")
    parser.add_argument("--fixture", help="which rows, if not the usual ones")
    parser.add_argument("--entrypoint", default="target_app.py")
    parser.add_argument("--report-module", action="append", default=[], help="say with each reply whether this is loaded")
    options = parser.parse_args()

    os.environ.update(BENCH_DB_PATH=str(options.data / DATABASE), BENCH_MEDIA_ROOT=str(options.data / MEDIA))
    os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    sys.path.insert(0, os.getcwd())
    if options.role != "seed":
        serve.serve(options.role, options.data, options.settings, options.entrypoint, options.report_module)
    elif options.driver:
        project.seed_by_driver(options.driver, options.fixture)
    else:
        project.seed(options.settings, options.script, options.fixture)


main()
