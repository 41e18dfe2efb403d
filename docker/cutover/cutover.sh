#!/bin/sh
# Moves the traffic of nginx.conf from the live slot to the other one: the gate, a trial at 10%, then all of it.
# Usage: [TRIAL_SECONDS=600] cutover.sh BLUE_URL GREEN_URL [options of `rag-pipeline compare`]
set -eu

blue=${1:?Give the URLs of blue and green, as nginx.conf has them.}
green=${2:?Give the URL of green too.}
shift 2
state=$(dirname "$0")/state
mkdir -p "$state"
rm -f "$state/trial"  # left by a run that was killed
if [ -f "$state/green-is-live" ]; then live=$green next=$blue; else live=$blue next=$green; fi

rag-pipeline compare "$live" "$next" "$@"

timer=
trap 'rm -f "$state/trial"; [ -z "$timer" ] || kill "$timer" 2>/dev/null || true' EXIT
trap 'exit 130' HUP INT TERM
sleep "${TRIAL_SECONDS:-600}" &
timer=$!
touch "$state/trial"
echo "10% of the traffic goes to $next."
wait "$timer"  # unlike a plain sleep, this ends at a signal
timer=
rag-pipeline check --quick "$next"

if [ "$next" = "$green" ]; then touch "$state/green-is-live"; else rm "$state/green-is-live"; fi
rm "$state/trial"
echo "All the traffic goes to $next."
