#!/bin/sh
reward=1
check() {
    want=$1
    shift
    got=$(./median.sh "$@")
    [ "$got" = "$want" ] || { echo "median of $*: got $got, want $want"; reward=0; }
}
check 10 9 10 200
check 5 5
check -2 30 -2 -11 4 -7
echo "$reward" > /logs/verifier/reward.txt
