#!/bin/sh
# Prints the median of an odd number of integers.
printf '%s\n' "$@" | sort | sed -n "$(($# / 2 + 1))p"
