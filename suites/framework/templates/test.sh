#!/bin/sh
# {{purpose}}
cd {{workdir}} || exit
reward=0
{{regression}} && python {{arguments}} && reward=1
echo "$reward" > /logs/verifier/reward.txt
