"""Times the grading of a 32-scenario task: `tests/run bench_framework`. See docs/framework.md.

Usage: main.py EXAMROOM SCRATCH
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

TASK = Path("drf-fastapi-006")
ROUNDS = 3
REPEATS = 2
REQUEST = Path(__file__).resolve().with_name("request.py")


def main(examroom: str, scratch: str) -> None:
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    run(examroom, "framework", "tasks", "--out", ".", "--only", TASK.name)
    run(examroom, "eval", str(TASK), "--agent", "command", "--agent-command", "command -v python")
    python = Path("state/examroom/latest/agent/terminal.log").read_text().strip()
    scenarios = json.loads((TASK / "tests/fixed-scenarios.json").read_text())
    grade = [examroom, "grade", "--task", str(TASK), "--candidate", f"{TASK}/solution", "--require-pass"]

    # Half before and half after, so that drift in the machine's speed falls on both.
    ours = [run(*grade) for _ in range(ROUNDS)]
    each = process_for_each_request(python, scenarios)
    ours += [run(*grade) for _ in range(ROUNDS)]
    played = len(json.loads(Path("state/examroom/latest/verifier/framework.json").read_text())["scenarios"])
    median = statistics.median(ours)
    print("| Grading the reference | Scenarios | Seconds | Share |\n|---|---|---|---|")
    print(f"| One process for each request, {len(each)} in all | {len(scenarios)} | {sum(each):.1f} | |")
    print(f"| examroom | {played} | {median:.1f} ({min(ours):.1f} to {max(ours):.1f}) | 1/{sum(each) / median:.1f} |")


def process_for_each_request(python: str, scenarios: list[dict]) -> list[float]:
    """Only the requests are timed: no seeding, no tests, no variations and no look at the database."""
    project = shutil.copytree(TASK / "environment/workspace", "project")
    shutil.copytree(TASK / "solution/overlay", project, dirs_exist_ok=True)
    os.chdir(project)
    os.environ.update(PYTHONPATH="public-tests", BENCH_DB_PATH=os.path.abspath("live.sqlite3"))
    run(python, "-m", "examroom_kit", "seed", "--data", ".", "--settings", "config.settings", "--script", "public-tests/seed.py")
    times = []
    for scenario in scenarios * REPEATS:
        replies = []
        for side in ["source", "port"]:
            shutil.copy("db.sqlite3", "live.sqlite3")
            for request in [*scenario.get("setup", []), scenario]:
                times.append(run(python, str(REQUEST), side, json.dumps(request)))
            replies.append(Path("status.txt").read_text())
        if replies[0] != replies[1]:
            sys.exit(f"the sides differ in {scenario['id']}: {replies}")
    os.chdir("..")
    del os.environ["PYTHONPATH"]
    return times


def run(*argv: str) -> float:
    start = time.perf_counter()
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{' '.join(argv)} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")
    return time.perf_counter() - start


if __name__ == "__main__":
    main(*sys.argv[1:])
