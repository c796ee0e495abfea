"""Checks the port against the source: `python public-tests/verify.py [SCENARIOS.json]`, in the project's folder."""

import sys

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    from examroom_kit.verify import main

    sys.exit(main())
