"""Plays scenarios against the source and its port, and prints where they differ.

It runs beside the port and believes what that process says, so it is an aid and not a verdict.
"""

import difflib
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from examroom_kit import DATABASE, MEDIA, SERVER_SOCKET, client

HOME = Path(__file__).resolve().parent.parent
BOOT_SECONDS = 60
SHOWN_LINES = 40

# What was seen, as lines, and what keeps it from being native.
type Seen = tuple[list[str], list[str]]


def main() -> int:
    """Run in the project's folder. The one argument, if any, is another file of scenarios."""
    task = json.loads((HOME / "verify.json").read_text())
    scenarios = json.loads(Path(sys.argv[1] if sys.argv[1:] else HOME / "scenarios.json").read_text(encoding="utf-8-sig"))
    failed = 0
    for scenario, (wanted, _), (got, complaints) in play_both(task, scenarios):
        lines = [*difflib.unified_diff(wanted, got, "source", "port", n=2, lineterm=""), *complaints]
        failed += bool(lines)
        if lines:
            print(f"{scenario['id']}: {scenario['method']} {scenario['path']}", *lines[:SHOWN_LINES], "", sep="\n")
    print(f"{'FAILED' if failed else 'PASSED'}: {len(scenarios) - failed} of {len(scenarios)} scenarios match")
    return int(failed > 0)


def play_both(task: dict[str, Any], scenarios: list[Any]) -> Iterator[tuple[Any, Seen, Seen]]:
    for fixture in dict.fromkeys(scenario.get("fixture") for scenario in scenarios):
        alike = [scenario for scenario in scenarios if scenario.get("fixture") == fixture]
        with tempfile.TemporaryDirectory() as scratch:
            seeded = Path(scratch, "seeded")
            (seeded / MEDIA).mkdir(parents=True)
            script = [f"--script={HOME / 'seed.py'}"] if (HOME / "seed.py").exists() else []
            if start(task, "seed", seeded, script + ([f"--fixture={fixture}"] if fixture else [])).wait():
                sys.exit("FAILED: the source's database could not be seeded")
            expected, seen = (list(play_all(task, role, seeded, alike)) for role in ("source", task["framework"]))
        yield from zip(alike, expected, seen, strict=True)


def start(task: dict[str, Any], role: str, data: Path, more: list[str]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-BPm", "examroom_kit", role, "--data", str(data), "--settings", task["settings"]]
    return subprocess.Popen([*command, "--entrypoint", task["entrypoint"], *more], env={**os.environ, "PYTHONPATH": str(HOME)})


@contextmanager
def serving(task: dict[str, Any], role: str, seeded: Path) -> Generator[Path]:
    data = Path(shutil.copytree(seeded, tempfile.mkdtemp(dir=seeded.parent), dirs_exist_ok=True))
    server = start(task, role, data, [f"--report-module={name}" for name in task["forbidden_imports"]])
    try:
        deadline = time.monotonic() + BOOT_SECONDS
        while not (data / SERVER_SOCKET).exists():
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"FAILED: the {role} application did not start")
            time.sleep(0.02)
        # It listens just after it binds.
        time.sleep(0.05)
        yield data
    finally:
        server.kill()
        server.wait()


def play_all(task: dict[str, Any], role: str, seeded: Path, scenarios: list[Any]) -> Iterator[Seen]:
    with serving(task, role, seeded) as data:
        for scenario in scenarios:
            with closing(sqlite3.connect(seeded / DATABASE)) as first, closing(sqlite3.connect(data / DATABASE)) as live:
                first.backup(live)
            shutil.rmtree(data / MEDIA, ignore_errors=True)
            shutil.copytree(seeded / MEDIA, data / MEDIA)
            try:
                yield play(task, data, scenario)
            except OSError as error:
                sys.exit(f"FAILED: the {role} application did not answer {scenario['id']}: {error}")


def play(task: dict[str, Any], data: Path, scenario: dict[str, Any]) -> Seen:
    def send(request: client.Request) -> tuple[dict[str, Any], dict[str, Any]]:
        return client.send(data / SERVER_SOCKET, request, task["ignore_fields"])

    answers = [send(request) for request in scenario.get("setup", [])]
    with ThreadPoolExecutor(32) as pool:
        answers += sorted(pool.map(send, scenario.get("concurrent", [])), key=lambda it: json.dumps(it[0], sort_keys=True))
    answers.append(send(scenario))
    lines = json.dumps([reply for reply, _ in answers], indent=1, sort_keys=True, ensure_ascii=False).splitlines()
    lines += rows(data / DATABASE, task["ignore_columns"])
    for file in sorted(filter(Path.is_file, (data / MEDIA).rglob("*"))):
        lines.append(f"file {file.relative_to(data / MEDIA)} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    complaints = {f"not native: {name} is loaded" for _, route in answers for name in route.get("loaded", [])}
    if any(200 <= reply["status"] < 300 and not route.get("own") for reply, route in answers):
        complaints.add("not native: no route of the project served a request")
    return lines, sorted(complaints)


def rows(path: Path, ignored: list[str]) -> Iterator[str]:
    with closing(sqlite3.connect(path)) as database:
        for kind, name, sql in database.execute("SELECT type, name, sql FROM sqlite_schema ORDER BY name").fetchall():
            yield f"schema {sql}"
            if kind == "table":
                found = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
                kept = [(place, it[0]) for place, it in enumerate(found.description) if f"{name}.{it[0]}" not in ignored]
                yield from sorted(f"row {name} { {column: row[place] for place, column in kept} }" for row in found)
