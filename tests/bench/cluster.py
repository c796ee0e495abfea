"""cluster.py EXAMROOM KUBECTL SCRATCH: what a trivial trial costs on the cluster that `tests/cluster` starts."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from campaign import Bench

TRIALS = 100
CLUSTER = os.environ["EXAMROOM_TEST_CLUSTER"]
INSIDE = ["nsenter", f"--net={CLUSTER}/net"]


def requests(kubectl: str) -> Counter[str]:
    """The API server's own count of calls about Jobs and pods, by verb."""
    ask = [*INSIDE, kubectl, "--kubeconfig", f"{CLUSTER}/admin.yaml", "get", "--raw", "/metrics"]
    counts: Counter[str] = Counter()
    for labels, count in re.findall(r"^apiserver_request_total\{(.*)\} (\d+)", subprocess.check_output(ask, text=True), re.M):
        label = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        if label["resource"] in ("jobs", "pods", "events"):
            counts[f"{label['verb']} {label['resource']}/{label['subresource']}"] += int(count)
    return counts


def main(examroom: str, kubectl: str, scratch: str) -> None:
    bench = Bench(examroom, Path(scratch))
    bench.freeze(TRIALS)
    place = ["--executor", "kubernetes", "--pod-image", "test.invalid/examroom:1", "--pod-cpu", "100m"]
    run = [*INSIDE, examroom, "campaign", "run", *place, "--pod-additions", f"{CLUSTER}/additions.toml"]
    before, started = requests(kubectl), time.monotonic()
    env = bench.env | {"KUBECONFIG": f"{CLUSTER}/coordinator.yaml"}
    _, status, usage = os.wait4(subprocess.Popen(run, cwd=scratch, env=env, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"the campaign ended with the status {status}")
    seconds, processor = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"{TRIALS} trials in {seconds:.0f} s; the coordinator took {processor:.1f} s and {usage.ru_maxrss / 1024:.0f} MiB")
    for name, count in (requests(kubectl) - before).most_common():
        print(f"{count / TRIALS:6.1f} a trial: {name}")
    bench.report(TRIALS)


if __name__ == "__main__":
    main(*sys.argv[1:])
