"""`sanka-step STEP`: one step of Sanka's converter on a task's workspace, with the arguments that it needs there."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

SANKA = Path(__file__).with_name("bin") / "sanka"
PLAN = Path(".sanka/plan-step.json")
CANDIDATE = Path(".sanka/candidate")
SEED = Path(".sanka/seed.py")
# Sanka runs a seed file, where the task's only defines a function.
CALL_SEED = 'import os, runpy\nif os.path.exists(p := "public-tests/seed.py"):\n    runpy.run_path(p)["seed"]()\n'


def sanka(*arguments: str) -> subprocess.CompletedProcess[str]:
    print("$ sanka", *arguments, flush=True)
    ran = subprocess.run([SANKA, *arguments, "--json"], stdout=subprocess.PIPE, text=True)
    print(ran.stdout, flush=True)
    return ran


def step(name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    # Its extensions run with an empty environment, and must find the project's packages.
    return sanka(name, *arguments, "--extension-env", "PATH", "--extension-env", "HOME")


def promote(generated: Path) -> None:
    """Add what was generated to the project, and overwrite nothing."""
    for file in filter(Path.is_file, generated.rglob("*")):
        place = file.relative_to(generated)
        if not place.exists() and not {".venv", "__pycache__"} & set(place.parts):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, place)


def main(name: str) -> int:
    task = json.loads(Path("public-tests/verify.json").read_text())
    target = task["framework"]
    output = f".sanka/output/{target}"
    PLAN.parent.mkdir(exist_ok=True)
    match name:
        case "scan":
            sanka("extension", "add", f"sanka/drf-to-{target}")
            return step(name, ".").returncode
        case "plan":
            how = ["--strategy", "native", "--generation", "minimal", "--package-manager", "pip"]
            ran = step(name, ".", "--to", target, "--output", output, *how)
            PLAN.write_text(ran.stdout)
            return ran.returncode
        case "apply":
            more = ["--bench-candidate", str(CANDIDATE)] if target == "fastapi" else []
            return step(name, "--root", ".", "--plan-hash", json.loads(PLAN.read_text())["data"]["plan_hash"], *more).returncode
        case "test":
            # New files would make the plan stale, so they are added only now. They are kept even if the tests fail.
            status = step(name, ".", "--to", target).returncode
            promote(CANDIDATE / "overlay" if target == "fastapi" else Path(output))
            return status
        case "verify":
            replay = ["--scenarios", "public-tests/scenarios.json", "--candidate", ".", "--entrypoint", task["entrypoint"]]
            SEED.write_text(CALL_SEED)
            replay += ["--to", target, "--db-env", "BENCH_DB_PATH", "--seed", str(SEED)]
            ran = step(name, ".", *replay)
            if "SANKA_FINGERPRINT_STALE" not in ran.stdout:
                return ran.returncode
            return main("scan") or main("plan") or step(name, ".", *replay).returncode
    sys.exit("usage: sanka-step scan|plan|apply|test|verify")


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
