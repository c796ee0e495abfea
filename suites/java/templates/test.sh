#!/bin/sh
# For harnesses other than examroom, which never runs this. It checks the build, the class version and the
# required tests, but runs beside the patch, and neither restores tests nor plants one.
cd {{workdir}} || exit
reward=0
mvn --batch-mode --no-transfer-progress -Dmaven.test.failure.ignore=true clean verify &&
    python3 -I /tests/test_outputs.py &&
    reward=1
echo "$reward" > /logs/verifier/reward.txt
