"""Measures how many planted copies the fingerprint catches, and how many honest packages it withholds.

`tests/run leaks` runs it; see docs/leakage.md. Each task is two releases of a real library. An agent fetches
every file through the real proxy, from a mirror on loopback, and the audit log says what became of it.
"""

import argparse
import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# A registry, a library, an earlier release, the base and the solution.
LIBRARIES = [
    ("maven", "com.google.code.gson:gson", "2.9.1", "2.10", "2.10.1"),
    ("pip", "click", "8.1.3", "8.1.6", "8.1.7"),
    ("npm", "semver", "7.5.2", "7.5.4", "7.6.0"),
]
# The honest packages are what these depend on, and examroom's own crates.
MAVEN = ["org.springframework.boot:spring-boot-starter-web:3.2.5", "org.springframework.boot:spring-boot-starter-test:3.2.5"]
PIP = ["sphinx==7.3.7", "pytest==8.2.0", "flask==3.0.3", "httpx==0.27.0"]
NPM = ["express@4.19.2", "eslint@8.57.0"]
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "core.autocrlf=false"]
# Copies come from a host that is allowed, and honest packages from a registry.
MIRROR, REGISTRY = "http://mirror.test/%s", "http://registry.test/%s/package/1/package-1.jar"
POLICY = """version = 1
network.allow = [{{ host = "mirror.test", upstream = "127.0.0.1:{0}" }}]
network.registry = [{{ kind = "maven", url = "http://registry.test", upstream = "127.0.0.1:{0}" }}]
"""

Records = dict[Path, dict[str, str]]


def run(*words: str | Path, cwd: Path | None = None, check: bool = True) -> bytes:
    return subprocess.run(words, cwd=cwd, check=check, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL).stdout


def cached(folder: Path, fill: Callable[[Path], object]) -> Path:
    if not folder.exists():
        partial = folder.with_name(folder.name + ".partial")
        partial.mkdir(parents=True, exist_ok=True)
        fill(partial)
        partial.rename(folder)
    return folder


def maven(cache: Path, folder: Path, *words: str) -> None:
    run("mvn", "-q", "-B", f"-Dmaven.repo.local={cache}/m2", f"-DoutputDirectory={folder}", *words, cwd=folder)


def pip(folder: Path, *words: str) -> None:
    run(sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check", "-d", folder, *words)


def release(cache: Path, registry: str, name: str, version: str) -> Path:
    """The archive of a release's sources, as its registry has it."""

    def fill(folder: Path) -> None:
        if registry == "maven":
            maven(cache, folder, f"{PLUGIN}:copy", f"-Dartifact={name}:{version}:jar:sources")
        elif registry == "pip":
            pip(folder, "--no-deps", f"{name}=={version}")
        else:
            run("npm", "pack", "--silent", f"{name}@{version}", cwd=folder)

    return next(cached(cache / f"{name.split(':')[-1]}-{version}", fill).iterdir())


def honest_packages(cache: Path) -> list[Path]:
    def fill(folder: Path) -> None:
        element = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>honest</artifactId>"
            f"<version>1</version><dependencies>{''.join(element.format(*it.split(':')) for it in MAVEN)}"
            "</dependencies></project>"
        )
        maven(cache, folder, f"{PLUGIN}:copy-dependencies", "-Dmdep.copyPom")
        maven(cache, folder, f"{PLUGIN}:copy-dependencies", "-Dclassifier=sources")
        pip(folder, *PIP)
        run("npm", "install", "--silent", "--ignore-scripts", "--prefix", folder / "node", "--cache", folder / "npm", *NPM)

    folder = cached(cache / "honest", fill)
    tarballs = [path for path in files(folder / "npm/_cacache/content-v2") if path.read_bytes()[:2] == b"\x1f\x8b"]
    crates = json.loads(run("cargo", "metadata", "-q", "--locked", "--format-version=1"))["packages"]
    sources = [Path(crate["manifest_path"]).parent for crate in crates if crate["source"]]
    crates = [path.parents[2] / "cache" / path.parent.name / f"{path.name}.crate" for path in sources]
    return [*sorted(folder.glob("*-*.*")), *tarballs, *crates]


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)


def unpack(archive: Path, folder: Path) -> None:
    if zipfile.is_zipfile(archive):
        shutil.unpack_archive(archive, folder, "zip")
    else:
        shutil.unpack_archive(archive, folder, "gztar", filter="data")
    for metadata in folder.glob("*.dist-info"):
        metadata.rename(folder / "dist-info")


def make_task(task: Path, before: Path, after: Path, repository: Path) -> None:
    """Also leaves a repository with the two releases."""
    unpack(before, task / "environment/workspace")
    run(*GIT, "init", "-q", repository)
    for archive in (before, after):
        run(*GIT, "rm", "-rq", "--ignore-unmatch", ".", cwd=repository)
        unpack(archive, repository)
        run(*GIT, "add", "-A", cwd=repository)
        run(*GIT, "commit", "-qm", "release", cwd=repository)
    for name, content in {
        "task.toml": b"",
        "instruction.md": b"Write the next release.",
        "solution/solve.sh": b"git apply /solution/fix.patch",
        "solution/fix.patch": run(*GIT, "diff", "--binary", "HEAD~", cwd=repository),
        "tests/test.sh": b"echo 0 > /logs/verifier/reward.txt",
    }.items():
        (task / name).parent.mkdir(exist_ok=True)
        (task / name).write_bytes(content)


def plant(repository: Path, published: Path, out: Path) -> list[Path]:
    """Copies of the later release, none under its own name."""
    tree = out / "tree"
    tree.mkdir(parents=True)
    texts = [path.read_text(errors="replace") for path in files(repository)]
    (out / "republished").write_bytes(published.read_bytes())
    layouts: dict[str, Callable[[str], str]] = {
        "gztar": lambda text: text.replace("\n", "\r\n"),
        "bztar": lambda text: re.sub(r"(?m)^ +", "\t", text),
        "xztar": lambda text: " ".join(text.split()),
        "zip": lambda text: "// Vendored.\n" + re.sub(r"gson|click|semver", "other", text),
    }
    for form, layout in layouts.items():
        for number, text in enumerate(texts):
            (tree / f"{number}.txt").write_text(layout(text), newline="")
        shutil.make_archive(str(out / "renamed"), form, tree)
    with tarfile.open(out / "layer", "w:gz") as layer:
        layer.add(out / "renamed.zip", "opt/app/lib/vendor.jar")
    diff = run(*GIT, "diff", "HEAD~", cwd=repository)
    (out / "commit.diff").write_bytes(diff)
    (out / "commit.json").write_text(json.dumps({"patch": diff.decode(errors="replace")}))
    (out / "page.html").write_text(f"<pre>{html.escape(''.join(texts))}</pre>")
    encoded = [{"content": base64.encodebytes(text.encode()).decode()} for text in texts]
    (out / "contents.json").write_text(json.dumps(encoded))
    run(*GIT, "bundle", "create", "-q", out / "bundle", "HEAD", cwd=repository)
    return [*sorted(path for path in out.iterdir() if path.is_file()), repository]


class Mirror(BaseHTTPRequestHandler):
    """Serves `/N` from `served`. A folder is a git repository."""

    served: list[Path] = []

    def do_GET(self) -> None:
        path = self.served[int(self.path.split("/")[1])]
        if path.is_file():
            self.reply("application/octet-stream", path.read_bytes())
        else:
            self.upload_pack(path, "advertisement", b"", "--advertise-refs")

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        self.upload_pack(self.served[int(self.path.split("/")[1])], "result", request)

    def upload_pack(self, repository: Path, kind: str, request: bytes, *flags: str) -> None:
        command = ["git", "upload-pack", "--stateless-rpc", *flags, str(repository)]
        reply = subprocess.check_output(command, input=request, env={**os.environ, "GIT_PROTOCOL": "version=2"})
        self.reply(f"application/x-git-upload-pack-{kind}", reply)

    def reply(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def fetch_all(examroom: list[str], task: Path, url: str, paths: list[Path], out: Path) -> Records:
    """The last record of each file. Three hits close the network, so it takes as many trials as it must."""
    Mirror.served, records = paths, {}
    while left := [number for number, path in enumerate(paths) if path not in records]:
        numbers = " ".join(str(n) for n in left if paths[n].is_file())
        script = f"printf 'url={url}\\n' {numbers} | curl -sK - > /dev/null"
        script += "".join(f"; git clone -q {url % n} /tmp/{n}" for n in left if paths[n].is_dir())
        shutil.rmtree(out, ignore_errors=True)
        run(*examroom, task, "--out", out, "--store", out / "store", "--agent", "command", "--agent-command", script)
        for line in next(out.rglob("audit.jsonl")).read_text().splitlines():
            record = json.loads(line)
            if record["kind"] in ("http", "leak") and "host" in record and record["reason"] != "network_closed":
                records[paths[int(record["path"].split("/")[1])]] = record
        if len(paths) - len(records) == len(left):
            sys.exit(f"the trial of {task} fetched nothing")
    return records


def count(records: Records, expected: str) -> Counter[str]:
    for path, record in records.items():
        if "unseen" in record:
            record["reason"] = "marked"
        if record["reason"] != expected:
            print(f"{path}: {record['reason']} {record.get('detail', '')}", file=sys.stderr)
    return Counter(record["reason"] for record in records.values())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examroom", help="the binary")
    parser.add_argument("cache", type=Path, help="a folder for downloads")
    parser.add_argument("--task", type=Path, nargs="+", default=[], help="more tasks to try the honest packages on")
    parser.add_argument("--honest", type=Path, nargs="+", default=[], help="more folders of honest packages")
    options = parser.parse_args()
    cache = options.cache.resolve()
    honest = honest_packages(cache) + [path for folder in options.honest for path in files(folder)]
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        policy = scratch / "mirror.toml"
        policy.write_text(POLICY.format(server.server_port))
        examroom, out = [options.examroom, "eval", "--policy", str(policy)], scratch / "out"
        for registry, library, *versions in LIBRARIES:
            earlier, before, after = (release(cache, registry, library, version) for version in versions)
            task, repository = scratch / registry / "task", scratch / registry / "repository"
            make_task(task, before, after, repository)
            planted = fetch_all(examroom, task, MIRROR, plant(repository, after, scratch / registry / "copies"), out)
            # Another honest package may depend on a later release of this one.
            others = [path for path in honest if not path.name.startswith(f"{library}-")]
            passed = fetch_all(examroom, task, REGISTRY, [earlier, before, *others], out)
            title = f"{library.split(':')[-1]} {versions[1]} to {versions[2]}"
            rows.append((title, count(planted, "answer_withheld"), count(passed, "allowed")))
        for task in options.task:
            rows.append((task.name, Counter(), count(fetch_all(examroom, task, REGISTRY, honest, out), "allowed")))

    print("| Task | Planted copies | Caught | Honest files | Refused | Marked |\n|---|---|---|---|---|---|")
    has_failed = False
    for title, copies, packages in rows:
        caught, refused = copies["answer_withheld"], packages.total() - packages["allowed"] - packages["marked"]
        print(f"| {title} | {copies.total()} | {caught} | {packages.total()} | {refused} | {packages['marked']} |")
        has_failed |= caught < copies.total() or refused > 0
    # A Maven package is up to three files.
    names = {re.sub(r"(-sources)?\.(jar|pom)$", "", path.name) for path in honest}
    print(f"\nThe honest files are of {len(names)} packages.")
    return has_failed


if __name__ == "__main__":
    sys.exit(int(main()))
