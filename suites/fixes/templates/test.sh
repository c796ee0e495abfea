#!/bin/sh
cd /app &&
    xargs -0 rm -rf -- < /tests/.paths &&
    { [ ! -d /tests/files ] || cp -RP /tests/files/. .; } &&
    sh -c {{quoted_test}}
reward=$(($? == 0))
# The code under test could have written either file.
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
