"""view.py EXAMROOM SCRATCH: times the dashboard in Chromium, with 10,000 trials and with one huge trial."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

TRIALS, TASKS, RECORDS, LOG_BYTES, ROUNDS = 10_000, 500, 100_000, 100_000_000, 5


def make_runs() -> None:
    """Copies of the demo's cheater, as `eval` lays them out. The last one is grown."""
    source = Path("demo/cheater")
    result = json.loads((source / "result.json").read_text())
    for number in range(TRIALS):
        task = "huge" if number == TRIALS - 1 else f"task-{number % TASKS}"
        run = Path(f"bundles/{task}/trajectories/none/command/run_{number // TASKS + 1}")
        shutil.copytree(source, run, copy_function=shutil.copy if task == "huge" else os.link, ignore=lambda *_: ["result.json"])
        (run / "result.json").write_text(json.dumps(result | {"id": str(uuid.uuid4()), "task_name": task}, indent=2))
    records = [json.loads(line) for line in (source / "audit.jsonl").read_text().splitlines()]
    lines = (json.dumps(records[at % len(records)] | {"seq": at + 1}, separators=(",", ":")) + "\n" for at in range(RECORDS))
    (run / "audit.jsonl").write_text("".join(lines))
    with (run / "agent/terminal.log").open("w") as log:
        log.writelines(f"\x1b[32m{at:09}\x1b[0m {'compiling something ' * 4}\n" for at in range(LOG_BYTES // 100))


@contextmanager
def dashboard(examroom: str) -> Iterator[str]:
    with subprocess.Popen(
        [examroom, "view", "bundles", "--no-open"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().decode().strip()
            print(
                "peak:", Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split("\n")[0].strip(), file=sys.stderr
            )
        finally:
            server.terminate()


def one_round(examroom: str, page: Page) -> dict[str, float]:
    times, began = {}, time.perf_counter()

    def timed(name: str, act: Callable[[], object], shown: str) -> None:
        start = time.perf_counter()
        act()
        # It looks at each frame, where Playwright's own waits slow down as they go on.
        page.wait_for_function("text => document.querySelector('main').innerText.includes(text)", arg=shown)
        times[name] = time.perf_counter() - start

    def click(name: str) -> Callable[[], None]:
        return page.get_by_role("link", name=name).first.click

    with dashboard(examroom) as url:
        timed("The list, from the command's start", lambda: page.goto(url), "1 to 100 of 10,000")
        times["The list, from the command's start"] = time.perf_counter() - began
        timed("The list again", page.reload, "1 to 100 of 10,000")
        timed("The grid", click("Grid"), "1 to 100 of 501")
        timed("A search", lambda: page.get_by_role("searchbox").fill("huge"), "1 failed")
        timed("The huge trial's timeline", click("0 of 1 passed"), "1 to 100 of 100,000")
        timed("Its last page", click("Last"), "to 100,000 of 100,000")
        timed("A search in it", lambda: page.get_by_role("searchbox").fill("no such thing"), "No attempt matches")
        timed("Its terminal", click("Terminal"), "000999999")
        timed("The middle of its terminal", lambda: page.get_by_role("slider").fill(str(LOG_BYTES // 2)), "000499999")
        page.goto("about:blank")
    return times


def main(examroom: str, scratch: str) -> None:
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    subprocess.run([examroom, "demo", "--out", "demo"], stdout=subprocess.DEVNULL, check=True)
    make_runs()
    os.sync()
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(bypass_csp=True)
        rounds = [one_round(examroom, page) for _ in range(ROUNDS)]
    print("| Until it is shown | Median | Worst |\n|---|---|---|")
    for name in rounds[0]:
        times = [one[name] for one in rounds]
        print(f"| {name} | {statistics.median(times):.2f} s | {max(times):.2f} s |")


if __name__ == "__main__":
    main(*sys.argv[1:])
