#!/bin/sh
# Passes its arguments to examroom, which is outside the room, and prints the answer.
desk=/run/examroom/desk
rm -f "$desk/$$"
mkfifo "$desk/$$" || exit 125
exec 3<> "$desk/$$"
tab=$(printf '\t')
(IFS=$tab && printf '%s\t%s\t%s\n' $$ "$PWD" "$*") > "$desk/ask"
while IFS= read -r line <&3; do
    case $line in
        ">"*) printf '%s\n' "${line#>}" ;;
        *) break ;;
    esac
done
rm -f "$desk/$$"
[ "$line" = answered ]
