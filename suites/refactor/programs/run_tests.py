"""run_tests.py TEST_FILE REPORT [FOLDER]...: runs a unittest file, and reports each test by name.

It is started in isolated mode. The project's FOLDERs come after the standard library, so they shadow nothing.
"""

import importlib.util
import json
import os
import sys
import tempfile
import unittest
from collections.abc import Iterator
from typing import Any, cast

MODULE = "benchmark_tests"


class Recorder(unittest.TextTestResult):
    passed: set[str] = set()

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed.add(test.id())

    def addExpectedFailure(self, test: unittest.TestCase, err) -> None:
        super().addExpectedFailure(test, err)
        self.passed.add(test.id())


def names(suite: unittest.TestSuite) -> Iterator[str]:
    for test in suite:
        yield from names(test) if isinstance(test, unittest.TestSuite) else [test.id()]


def main(test_file: str, report: str, *folders: str) -> None:
    sys.path.extend(map(os.path.abspath, folders))
    # Tests name the project's files as `../PATH`.
    os.chdir(tempfile.mkdtemp(prefix=".tests-", dir="."))
    spec = importlib.util.spec_from_file_location(MODULE, test_file)
    if spec is None or spec.loader is None:
        sys.exit(f"{test_file} is not a Python file")
    sys.modules[MODULE] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    outcomes = dict.fromkeys(names(suite), "failed")
    # The stubs' stream is a protocol that no subclass can name.
    runner = unittest.TextTestRunner(verbosity=2, resultclass=cast("Any", Recorder))
    result = runner.run(suite)
    outcomes.update((test.id(), "skipped") for test, _ in result.skipped if test.id() in outcomes)
    outcomes.update(dict.fromkeys(Recorder.passed, "passed"))
    with open(report, "w") as file:
        json.dump({name.removeprefix(f"{MODULE}."): outcome for name, outcome in outcomes.items()}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
