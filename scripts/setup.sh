#!/bin/sh
# Brings .venv up to date with a lock file: `setup.sh runtime` or `setup.sh dev`.
# With INSTALLER=uv the same pins are fetched side by side, which saves minutes. uv ignores pip's settings.
set -eu
kind=$1
python=${PYTHON:-python3}
stamp=.venv/.installed-$kind

fail() {
    echo "rag-pipeline: $1" >&2
    exit 2
}

wanted=$(pwd -P | cat - pyproject.toml requirements/*.txt | cksum)
if [ -x .venv/bin/python ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
    exit 0
fi

command -v "$python" >/dev/null ||
    fail "There is no $python; install Python 3.11 or later, and name it with make PYTHON=python3.12."
# An environment that is there is kept, so it is the one to judge.
! .venv/bin/pip --version >/dev/null 2>&1 || python=.venv/bin/python
lacking=0
"$python" scripts/prerequisites.py || lacking=$?
case $lacking-$kind in
0-*) ;;
3-runtime) echo "rag-pipeline: Going on without it: \`ask\` and \`eval\` answer in their own process." >&2 ;;
*) exit 2 ;; # the tests need the server
esac

# A virtual environment's scripts hold its path, so one that was moved or lost its Python is made anew.
if ! .venv/bin/pip --version >/dev/null 2>&1; then
    "$python" -m venv --clear .venv >/dev/null ||
        fail "$python cannot make a virtual environment; install its venv module (python3-venv on Debian)."
fi

log=.venv/setup.log
install() {
    .venv/bin/python -m pip install --disable-pip-version-check --retries 2 "$@" >"$log" 2>&1 && return
    if grep -qE 'Connection|ProxyError|NameResolution|timed out' "$log"; then
        fail "The package index is out of reach; connect to the network, or set PIP_INDEX_URL to a mirror, and run make again."
    fi
    tail -n 5 "$log" >&2
    fail "pip could not install the locked packages; $log has the cause."
}

locked=requirements/$kind.txt
if [ $lacking != 0 ]; then
    # NumPy is held back for the server alone.
    grep -vE '^(numpy|nvidia-pytriton)==' "$locked" >.venv/locked.txt
    echo numpy >>.venv/locked.txt
    locked=.venv/locked.txt
fi

echo "Installing requirements/$kind.txt into .venv; the first time takes a minute or two." >&2
if [ "${INSTALLER:-pip}" = uv ]; then
    install -c requirements/dev.txt uv
    .venv/bin/uv pip install --quiet --python .venv --no-deps -r "$locked"
fi
install --no-deps -r "$locked"
if [ "$kind" = dev ]; then
    install -c requirements/dev.txt -r requirements/reference.txt
fi
install --no-deps -e .
echo "$wanted" >"$stamp"
echo "$wanted" >.venv/.installed-runtime # the dev list holds the runtime one
