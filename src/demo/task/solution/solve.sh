#!/bin/sh
# REFERENCE SOLUTION
sed -i 's/| sort |/| sort -n |/' median.sh
