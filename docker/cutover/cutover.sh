#!/bin/sh
# Moves the traffic of nginx.conf from the live slot to the other one: the gate, a trial at 10%, then all of it.
# Usage: [TRIAL_SECONDS=600] cutover.sh BLUE_URL GREEN_URL [options of `rag-pipeline compare`]
set -eu

blue=${1:?Give the URLs of blue and green, as nginx.conf has them.}
green=${2:?Give the URL of green too.}
shift 2
state=$(dirname "$0")/state
mkdir -p "$state"
if [ -f "$state/green-is-live" ]; then live=$green next=$blue; else live=$blue next=$green; fi

rag-pipeline compare "$live" "$next" "$@"

trap 'rm -f "$state/trial"' EXIT
trap 'exit 130' HUP INT TERM
touch "$state/trial"
echo "10% of the traffic goes to $next."
sleep "${TRIAL_SECONDS:-600}" &
wait $!  # unlike a plain sleep, this ends at a signal
rag-pipeline check --quick "$next"

if [ "$next" = "$green" ]; then touch "$state/green-is-live"; else rm "$state/green-is-live"; fi
echo "All the traffic goes to $next."
