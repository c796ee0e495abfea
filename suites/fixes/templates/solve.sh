#!/bin/sh
set -e
cd /app
xargs -0 rm -rf -- < /solution/.paths
[ ! -d /solution/files ] || cp -RP /solution/files/. .
