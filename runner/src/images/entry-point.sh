# shellcheck shell=sh
# Starts an entry point, and waits until it has run its arguments and all that it started is idle.
# If it has failed by then, its status is this script's.
"$@" < /dev/null > /dev/null 2>&1 &
entry=$! round=0 calm=0
while [ $calm -lt 3 ] && [ $round -lt 100 ] && sleep 0.1; do
    round=$((round + 1)) calm=$((calm + 1)) begun=
    for process in /proc/[0-9]*; do
        case $process in /proc/1 | "/proc/$$") continue ;; esac
        stat='' words=''
        { read -r stat < "$process/stat"; read -r words < "$process/cmdline"; } 2> /dev/null
        case ${stat##*) } in [RD]*) calm=0 ;; esac
        # The shell drops the NUL between words.
        case $words in sleepinfinity | 'sh-csleep infinity') begun=1 ;; esac
    done
    # One that serves in the foreground never runs them.
    [ "$begun" ] || [ $round -ge 20 ] || ! kill -0 $entry 2> /dev/null || calm=0
done
[ "$begun" ] || kill -0 $entry 2> /dev/null || wait $entry
