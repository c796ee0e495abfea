"""Times a Java task's gates against one bare build: `tests/run bench_java`. See docs/java.md.

Usage: java.py EXAMROOM SCRATCH [TASK]... With no task, it writes one from tests/fixtures/central-project.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 5
FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/central-project"
POLICY = 'version = 1\nextends = ["java"]\ntoolchains = ["jdk-17", "maven-3.9"]\nenvironment.set.TZ = "UTC"\n'
BUILD = ["mvn", "--batch-mode", "--no-transfer-progress", "clean", "verify"]


def main(examroom: str, scratch: str, *given: str) -> None:
    tasks = [Path(task).resolve() for task in given]
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    Path("policy.toml").write_text(POLICY)
    print("| Task | Bare build | With an empty `~/.m2` | The gates | With all scores |\n|---|---|---|---|---|")
    for task in tasks or [write_task(examroom)]:
        contenders = prepare(examroom, task)
        # They take turns, so that drift in the machine's speed falls on all alike.
        rounds = [[seconds(contender) for contender in contenders] for _ in range(ROUNDS)]
        bare, *others = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"| {task.name} | {bare:.1f} s | " + " | ".join(f"{it:.1f} s, {it / bare:.2f}x" for it in others) + " |")


def prepare(examroom: str, task: Path) -> list[Callable[[], None]]:
    """Runs each contender once, which fills the store, and the local repository of the bare build."""
    tree, patch = f"{task.name}-migrated", Path(f"{task.name}.patch").resolve()
    patch.write_bytes(b"".join((task / "solution" / name).read_bytes() for name in ["fix.patch", "test.patch"]))
    run("cp", "-r", task / "environment/workspace", tree)
    run("sh", "-ec", 'cd "$0"; git init -q; git apply --whitespace=nowarn "$1"', tree, patch)
    room = [examroom, "run", "--policy", "policy.toml"]
    records = [f"{tree}-0"]
    run(*room, "--workspace", tree, "--out", records[0], "--", *BUILD)

    def bare() -> None:
        records.append(f"{tree}-{len(records)}")
        run(*room, "--continue", records[-2], "--out", records[-1], "--", *BUILD, "--offline")

    grade = [examroom, "grade", "--task", task, "--patch", patch, "--require-pass"]
    run(*grade)
    return [
        bare,
        lambda: run(*room, "--workspace", tree, "--no-keep", "--", *BUILD),
        lambda: run(*grade, "--reward-only"),
        lambda: run(*grade),
    ]


def write_task(examroom: str) -> Path:
    Path("project").mkdir()
    run(examroom, "run", "--policy", "java", "--workspace", "project", "--", "sh", "-ec", (FIXTURE / "download.sh").read_text())
    run(examroom, "apply")
    commit = "git add .; git -c user.name=bench -c user.email=bench@example.test commit -qm"
    history = f'cd project; git init -q; {commit} base; git apply --whitespace=nowarn "$0"; {commit} golden'
    run("sh", "-ec", history, FIXTURE / "reference.patch")
    Path("versions.json").write_text('{"junit:junit": "4.13.2"}')
    commits = ["--repo", "project", "--base", "HEAD~", "--golden", "HEAD"]
    run(examroom, "java", "task", *commits, "--runs", "1", "--versions", "versions.json", "--out", "commons-csv")
    return Path("commons-csv").resolve()


def seconds(contender: Callable[[], None]) -> float:
    start = time.perf_counter()
    contender()
    return time.perf_counter() - start


def run(*argv: str | Path) -> None:
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False)
    if ran.returncode:
        sys.exit(f"{argv} exited {ran.returncode}:\n{ran.stdout[-3000:]}{ran.stderr}")


if __name__ == "__main__":
    main(*sys.argv[1:])
