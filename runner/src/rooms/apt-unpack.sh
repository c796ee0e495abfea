#!/bin/sh
# Stands in for dpkg, which must give files to root. It unpacks beside itself, and runs no package's scripts.
set -eu
root=${0%/*}
progress=/dev/null
[ "$1" != --status-fd ] || progress=/dev/fd/$2
case " $* " in
*" --unpack "*)
    for argument; do
        [ ! -e "$argument" ] || [ "${argument#/}" = "$argument" ] || find "$argument" -name '*.deb'
    done | while read -r package; do
        dpkg-deb --extract "$package" "$root"
        printf 'Status: install ok installed\n%s\n\n' "$(dpkg-deb --field "$package")" >> "$root/status"
        name=$(dpkg-deb --field "$package" Package)
        for state in half-installed unpacked half-configured installed; do
            echo "status: $name: $state"
        done > "$progress"
    done
    ;;
*" --remove "* | *" --purge "*)
    echo "packages cannot be removed in a room" >&2
    exit 1
    ;;
*" --print-"* | *" --assert-"*) exec dpkg "$@" ;;
esac
