#!/bin/sh
exec python -BP "$(dirname "$0")/../steps.py" "$@"
