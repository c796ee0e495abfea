"""Times a whole trial under Harbor and under examroom: `tests/run bench_harbor`. See docs/harbor.md.

Usage: harbor.py EXAMROOM TOOLS SCRATCH, beside a Docker that DOCKER_HOST names.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

ROUNDS = 3
IMAGE = "images.test/bench:1"
TASK = {
    "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
    "instruction.md": "Make the answer right.\n",
    "solution/solve.sh": "#!/bin/sh\necho right > answer.txt\n",
    # Long enough to give the answer a fingerprint, so that examroom has to guard the image as for a real task.
    "tests/test.sh": """#!/bin/sh
if grep -qx right answer.txt; then
    echo "The answer in the working directory is the one that this benchmark expects of its oracle."
    echo 1 > /logs/verifier/reward.txt
else
    echo "The answer in the working directory is still wrong, or something has removed its file."
    echo 0 > /logs/verifier/reward.txt
fi
""",
}
# Harbor otherwise waits ten seconds for its container to stop.
DOCKERFILE = "FROM scratch\nADD root.tar /\nWORKDIR /app\nRUN echo wrong > answer.txt\nSTOPSIGNAL SIGKILL\n"


def main(examroom: str, tools: str, scratch: str) -> None:
    os.chdir(scratch)
    os.environ.update(
        HOME=scratch,
        XDG_CACHE_HOME=f"{scratch}/cache",
        XDG_STATE_HOME=f"{scratch}/state",
        DOCKER_CONFIG=f"{scratch}/docker",
        HARBOR_TELEMETRY="0",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
    )
    Path("docker/cli-plugins").mkdir(parents=True)
    Path("docker/cli-plugins/docker-compose").symlink_to(f"{tools}/docker-compose/bin/docker-compose")
    write_task(examroom, f"{tools}/roots/debian.tar")

    contenders = [
        ("Harbor on Docker", lambda: harbor_trials(f"{tools}/harbor/bin/harbor", 3), None),
        ("examroom, native", lambda: [examroom_trial(examroom, "native") for _ in range(10)], 30),
        ("examroom on Docker", lambda: [examroom_trial(examroom, "docker") for _ in range(3)], 2),
    ]
    first = [examroom_trial(examroom, backend) for backend in ["native", "docker"]]
    # They take turns, so that drift in the machine's speed falls on all alike.
    rounds = [[measure() for _, measure, _ in contenders] for _ in range(ROUNDS)]
    times = [[each for turns in rounds for each in turns[index]] for index in range(len(contenders))]

    print("| A trial with the oracle | Trials | Median ms | Range | Of Harbor's time | Goal |\n|---|---|---|---|---|---|")
    for (name, _, goal), all_ms in zip(contenders, times, strict=True):
        median = statistics.median(all_ms)
        share = f"1/{statistics.median(times[0]) / median:.1f} | 1/{goal}" if goal else "|"
        print(f"| {name} | {len(all_ms)} | {median:.0f} | {min(all_ms):.0f} to {max(all_ms):.0f} | {share} |")
    print(f"\nThe first trials, which are left out, took {first[0]:.0f} ms natively and {first[1]:.0f} ms on Docker.")


def write_task(examroom: str, root: str) -> None:
    Path("task/environment").mkdir(parents=True)
    for name, text in TASK.items():
        Path("task", name).parent.mkdir(exist_ok=True)
        Path("task", name).write_text(text)
    Path("image").mkdir()
    run("cp", root, "image/root.tar")
    Path("image/Dockerfile").write_text(DOCKERFILE)
    run(examroom, "image", "build", "-t", IMAGE, "image")
    run(examroom, "image", "save", IMAGE, "--output", "image.tar")
    run("docker", "load", "--input", "image.tar")


def harbor_trials(harbor: str, count: int) -> list[float]:
    """Each trial's time as Harbor records it, which leaves out the seconds that its program takes to start."""
    job = f"job-{time.monotonic_ns()}"
    run(harbor, "run", "-p", "task", "-a", "oracle", "-k", str(count), "-n", "1", "--job-name", job, "--no-delete")
    results = [passed(path) for path in Path("jobs", job).glob("*/result.json")]
    if len(results) != count:
        sys.exit(f"Harbor recorded {len(results)} of {count} trials")
    spans = [datetime.fromisoformat(it["finished_at"]) - datetime.fromisoformat(it["started_at"]) for it in results]
    return [span.total_seconds() * 1000 for span in spans]


def examroom_trial(examroom: str, backend: str) -> float:
    """The time of the whole process."""
    start = time.perf_counter()
    run(examroom, "eval", "task", "--agent", "oracle", "--backend", backend)
    elapsed = (time.perf_counter() - start) * 1000
    if not passed(Path("state/examroom/latest/result.json"))["answer_parts"]:
        sys.exit("the trial had no answer to guard")
    return elapsed


def passed(path: Path) -> dict:
    result = json.loads(path.read_text())
    if result["verifier_result"] != {"rewards": {"reward": 1.0}}:
        sys.exit(f"the oracle did not pass: {result['verifier_result']}, {result['exception_info']}")
    return result


def run(*argv: str) -> None:
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{' '.join(argv)} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")


if __name__ == "__main__":
    main(*sys.argv[1:])
