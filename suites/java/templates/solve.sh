#!/bin/sh
set -e
cd {{workdir}}
git apply --binary --whitespace=nowarn /solution/fix.patch
