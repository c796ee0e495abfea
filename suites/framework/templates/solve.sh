#!/bin/sh
cp -R /solution/overlay/. {{workdir}}
