#!/bin/sh
# Installs this checkout as a user would, unpinned, into the newest supported Python at FOLDER.
# Usage, from the checkout's root: sh scripts/newest-python.sh FOLDER. It needs micromamba and `make setup-dev`.
set -eu
[ -x "$1/bin/python" ] ||
    micromamba create --quiet --yes --prefix "$1" --override-channels -c conda-forge python=3.14
.venv/bin/uv pip install --quiet --python "$1/bin/python" --editable ".[parquet]" "numpy>=2"
