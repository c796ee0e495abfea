#!/bin/sh
set -e
cd /app
git apply --binary --whitespace=nowarn /solution/fix.patch
