"""Checks what `mvn clean verify` left in the current folder. It runs alone, or under pytest."""

import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

REQUIREMENTS = json.loads(Path(__file__).with_name("migration.json").read_text(encoding="utf-8"))


def outcomes() -> tuple[Counter[str], set[str]]:
    """How often each test passed, and which failed."""
    passes: Counter[str] = Counter()
    failing: set[str] = set()
    for plugin in ("surefire", "failsafe"):
        for report in Path().glob(f"**/target/{plugin}-reports/**/TEST-*.xml"):
            for case in ElementTree.parse(report).iter("testcase"):
                name = "#".join(re.split(r"[(\[{#]", case.get(key, ""))[0].strip() for key in ("classname", "name"))
                marks = {child.tag for child in case}
                if marks & {"failure", "error"}:
                    failing.add(name)
                elif "skipped" not in marks:
                    passes[name] += 1
    return passes, failing


def test_classes_have_the_target_version() -> None:
    classes = [path for path in Path().glob("**/target/classes/**/*.class") if "META-INF/versions" not in str(path)]
    versions = {int.from_bytes(path.read_bytes()[6:8], "big") for path in classes}
    assert versions == {REQUIREMENTS["target_jdk"] + 44}, f"the classes have the versions {sorted(versions)}"


def test_no_test_fails() -> None:
    failing = outcomes()[1] - set(REQUIREMENTS["set_aside"])
    assert not failing, ", ".join(f"{name} fails" for name in sorted(failing))


def test_required_tests_pass() -> None:
    passes = outcomes()[0]
    missing = [name for name, runs in REQUIREMENTS["required"].items() if passes[name] < runs]
    assert not missing, ", ".join(f"{name} did not pass" for name in missing)


if __name__ == "__main__":
    test_classes_have_the_target_version()
    test_no_test_fails()
    test_required_tests_pass()
