#!/bin/sh
PYTHONPATH=$(dirname "$0")/../lib exec python -BPc 'import sys; from sanka_cli.main import main; sys.exit(main())' "$@"
