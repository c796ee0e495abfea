"""campaign.py EXAMROOM SCRATCH TRIALS: runs trivial trials as one campaign, and plans 100,000 cells."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TASKS = 100
PLANNED = 100_000
PARTS = 10
FILES = {
    "task.toml": "",
    "instruction.md": "Make the answer right.\n",
    "environment/workspace/answer.txt": "wrong\n",
    "tests/test.sh": "#!/bin/sh\ngrep -qx right answer.txt && echo 1 > /logs/verifier/reward.txt\n",
}
MANIFEST = """version = 1
tasks = ["tasks"]
samples = {samples}
options = ["--reward-only"]
policy = ["limits.toml"]
concurrency = {{ agents = 2, grader = 2 }}
models = [{{ name = "echo", agent = "command", command = "echo right > answer.txt" }}]
"""


class Bench:
    def __init__(self, binary: str, scratch: Path) -> None:
        self.binary, self.scratch = binary, scratch
        self.env = {**os.environ, "XDG_STATE_HOME": f"{scratch}/state", "XDG_CACHE_HOME": f"{scratch}/cache"}
        for number in range(TASKS):
            for name, text in FILES.items():
                path = scratch / "tasks" / f"task-{number}" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        # A limit gives each room a cgroup, where the host has them.
        (scratch / "limits.toml").write_text('version = 1\nlimits.memory = "256MiB"\n')

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        with (self.scratch / "out").open("w") as out, (self.scratch / "err").open("w") as err:
            return subprocess.Popen([self.binary, "campaign", *words], cwd=self.scratch, env=self.env, stdout=out, stderr=err)

    def measure(self, *words: str) -> tuple[float, float, str]:
        """Its seconds, its peak of memory in MiB, and what it printed."""
        started = time.monotonic()
        _, status, usage = os.wait4(self.start(*words).pid, 0)
        if status:
            sys.exit((self.scratch / "err").read_text()[-2000:])
        return time.monotonic() - started, usage.ru_maxrss / 1024, (self.scratch / "out").read_text()

    def freeze(self, cells: int) -> None:
        (self.scratch / "campaign.toml").write_text(MANIFEST.format(samples=cells // TASKS))
        self.measure("freeze")

    def run(self, trials: int) -> None:
        before, process = leftovers(), self.start("run")
        print("| Trials | A second | Most descriptors | Most threads | MiB |\n|---|---|---|---|---|")
        started = since = time.monotonic()
        own, descriptors, threads, mebibytes, done = Path(f"/proc/{process.pid}"), 0, 0, 0.0, 0
        while done < trials:
            time.sleep(0.25)
            is_over = process.poll() is not None
            if not is_over:
                status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
                descriptors, threads = max(descriptors, len(os.listdir(own / "fd"))), max(threads, int(status["Threads"]))
                mebibytes = int(status.get("VmRSS", "0").split()[0]) / 1024 or mebibytes
            count = (self.scratch / "err").read_bytes().count(b": passed\n")
            if count * PARTS // trials > done * PARTS // trials:
                rate = (count - done) / (time.monotonic() - since)
                print(f"| {count} | {rate:.1f} | {descriptors} | {threads} | {mebibytes:.0f} |", flush=True)
                since, descriptors, threads, done = time.monotonic(), 0, 0, count
            elif is_over:
                sys.exit(f"only {count} trials passed:\n{(self.scratch / 'err').read_text()[-2000:]}")
        print(f"\nexit status {process.wait()} after {time.monotonic() - started:.0f} s")
        print(f"mounts and cgroups before {before}, and after {leftovers()}")
        print(f"rooms' folders left: {len(os.listdir(self.scratch / 'cache/examroom/rooms'))}")

    def report(self, trials: int) -> None:
        seconds, mebibytes, printed = self.measure("report", "--json")
        arm = json.loads(printed)["arms"][0]
        means = {name: round(it["total"] / it["cells"], 4) for name, it in arm["sums"].items()}
        print(f"report: {arm['passed']} of {trials} passed, in {seconds:.1f} s and {mebibytes:.0f} MiB; means {means}")
        entries = [path.stat() for path in (self.scratch / "campaign.out").rglob("*")]
        kibibytes = sum(entry.st_blocks for entry in entries) / 2 / trials
        print(f"a trial's record: {len(entries) / trials:.1f} entries and {kibibytes:.0f} KiB")

    def plan(self) -> None:
        """First with the trials that ran, and then with a link to a real result in every cell."""
        self.freeze(PLANNED)
        for is_filled in (False, True):
            for group in self.scratch.glob("campaign.out/trajectories/*/*/*") if is_filled else ():
                for sample in range(1, PLANNED // TASKS + 1):
                    run = group / f"sample_{sample}/run_1"
                    if not run.exists():
                        run.mkdir(parents=True)
                        (run / "result.json").hardlink_to(group / "sample_1/run_1/result.json")
            seconds, mebibytes, printed = self.measure("plan", "--json", "--cells")
            print(f"plan: {json.loads(printed)['states']} in {seconds:.2f} s and {mebibytes:.0f} MiB")


def leftovers() -> tuple[int, int]:
    cgroups = sum(len(folders) for _, folders, _ in os.walk("/sys/fs/cgroup"))
    return len(Path("/proc/self/mountinfo").read_text().splitlines()), cgroups


def main(binary: str, scratch: str, trials: str) -> None:
    bench = Bench(binary, Path(scratch))
    bench.freeze(int(trials))
    bench.run(int(trials))
    bench.report(int(trials))
    bench.plan()


if __name__ == "__main__":
    main(*sys.argv[1:])
