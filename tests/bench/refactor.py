"""Times `nop` over RefactorBench against its test files run bare: `tests/run bench_refactor`. See docs/refactoring.md.

Usage: refactor.py EXAMROOM SCRATCH CLONE
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 3


def main(examroom: str, scratch: str, clone: str) -> None:
    clone = os.path.abspath(clone)
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    run(examroom, "refactor", "import", "refactorbench", clone, "--modes", "base", "--out", "tasks")
    tasks = sorted(Path("tasks").resolve().glob("[!.]*"))
    run(examroom, "eval", str(tasks[0]), "--agent", "command", "--agent-command", "command -v python")
    python = Path("state/examroom/latest/agent/terminal.log").read_text().strip()
    for workspace in Path("tasks/.workspaces").iterdir():
        (workspace / ".empty").mkdir()

    def nop(is_cold: bool) -> float:
        if is_cold:
            shutil.rmtree("state/examroom/baselines")
        return run(examroom, "eval", "tasks", "--agent", "nop", "-n", "1")

    # They take turns, so that drift in the machine's speed falls on all alike.
    rounds = [(sum(bare(python, task) for task in tasks), nop(True), nop(False)) for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"| {len(tasks)} tasks, one at a time | Seconds | Ratio |\n|---|---|---|")
    for name, seconds in zip(["The test files, bare", "`nop`", "`nop`, with the baselines known"], medians, strict=True):
        print(f"| {name} | {seconds:.1f} | {seconds / medians[0]:.2f} |")


def bare(python: str, task: Path) -> float:
    """Also checks that it counts as many tests as examroom did, if that has run."""
    (test,) = (task / "tests/files").iterdir()
    start = time.perf_counter()
    ran = subprocess.run([python, "-I", "-B", test], cwd=task / "environment/workspace/.empty", capture_output=True, text=True)
    seconds = time.perf_counter() - start
    for report in Path("bundles", task.name).glob("trajectories/*/nop/run_1/verifier/stages.json"):
        if ran.returncode != 1 or f"\nRan {json.loads(report.read_text())['tests_total']} test" not in ran.stderr:
            sys.exit(f"{task.name} comes out otherwise when it is run bare:\n{ran.stderr}")
    return seconds


def run(*argv: str) -> float:
    start = time.perf_counter()
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{' '.join(argv)} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")
    return time.perf_counter() - start


if __name__ == "__main__":
    main(*sys.argv[1:])
