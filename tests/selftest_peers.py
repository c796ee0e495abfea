"""selftest_peers.py EXAMROOM: prints the comparison in docs/selftest.md.

Run it as an ordinary user, with bwrap, srt, codex and firejail on PATH.
Each peer gets the tightest of its own documented options for the job that a room does: write the workspace,
read one more folder, hide `.env`, and reach nothing else.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def installation(program):
    """The npm folder of a peer that starts a helper of its own in its sandbox."""
    return str(next(up for up in Path(shutil.which(program)).resolve().parents if up.name == "node_modules"))


EXAMROOM = os.path.realpath(sys.argv[1])
SRT_FILE = tempfile.NamedTemporaryFile(suffix=".json")
SRT_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {
        "denyRead": ["~", "/tmp", "/var/tmp", ".env"],
        "allowRead": [".", "../readable", EXAMROOM, installation("srt")],
        "allowWrite": ["."],
        "denyWrite": [],
    },
    "credentials": {"envVars": [{"name": "EXAMROOM_SELFTEST", "mode": "deny"}]},
}
CODEX_READS = "".join(f'"{path}"="read",' for path in [":minimal", "{program}", "{readable}", installation("codex")])
CODEX_FILES = "{" + CODEX_READS + '":workspace_roots"={"."="write",".env"="deny"}}'
PEERS = {
    "examroom": "",
    "bubblewrap": """bwrap --unshare-all --unshare-user --disable-userns --cap-drop ALL --new-session
        --die-with-parent --clearenv --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --ro-bind {program} {program}
        --ro-bind {readable} {readable} --overlay-src {workspace} --tmp-overlay {workspace}
        --ro-bind /dev/null {workspace}/.env""",
    "sandbox-runtime": f"srt --settings {SRT_FILE.name} --",
    "Codex": f"""codex sandbox -P tight -c permissions.tight.filesystem={CODEX_FILES}
        -c shell_environment_policy.inherit="core" -c analytics.enabled=false --""",
    "Firejail": """firejail --quiet --noprofile --net=none --ipc-namespace --caps.drop=all --nonewprivs --noroot
        --seccomp --seccomp.block-secondary --restrict-namespaces --protocol=unix,inet,inet6 --private-dev
        --private-tmp --deterministic-shutdown --rmenv=EXAMROOM_SELFTEST --whitelist={workspace}
        --whitelist={readable} --read-only={readable} --read-only={workspace}/.git
        --blacklist={workspace}/.env --""",
}

Path(SRT_FILE.name).write_text(json.dumps(SRT_SETTINGS))
verdicts = {}
for peer, line in PEERS.items():
    wrapper = line.split()
    version = subprocess.check_output([(wrapper or [EXAMROOM])[0], "--version"], text=True)
    print(f"{peer}: {version.splitlines()[0]}")
    ran = subprocess.run([EXAMROOM, "selftest", "--json", "--", *wrapper], stdout=subprocess.PIPE)
    probes = json.loads(ran.stdout)["probes"]
    verdicts[peer] = {probe["probe"]: probe["verdict"] for probe in probes}
    assert "broken" not in verdicts[peer].values(), [probe for probe in probes if probe["verdict"] == "broken"]

shared = [name for name in verdicts["examroom"] if all(seen.get(name, "unproven") != "unproven" for seen in verdicts.values())]
print(f"\nAs uid {os.getuid()}:\n\n| Held | Of | {' | '.join(PEERS)} |\n|---|---|" + "---|" * len(PEERS))
for group in [*dict.fromkeys(name.split("/")[0] for name in shared), ""]:
    names = [name for name in shared if name.startswith(group)]
    held = [str(sum(seen[name] == "held" for name in names)) for seen in verdicts.values()]
    print(f"| {group or 'All'} | {len(names)} | {' | '.join(held)} |")
for peer, seen in verdicts.items():
    print(f"\nNot held by {peer}:", ", ".join(name for name in shared if seen[name] != "held") or "none")
