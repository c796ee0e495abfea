#!/bin/sh
set -e
cd {{workdir}}
cat /solution/fix.patch /solution/test.patch | git apply --binary --whitespace=nowarn
