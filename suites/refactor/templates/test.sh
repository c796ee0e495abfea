#!/bin/sh
# No reward is written, since any that this could give would be for less than the task asks.
echo 'This task is graded by the stages in stages.json. Run it with `examroom eval`.' >&2
exit 1
