#!/bin/sh
# Installs the peers that requirements/dev.txt lacks into benchmarks/results. Run it from the project's root.
# With `all`, also llama.cpp, which races only bundles with no reranker. It is conda-forge's, unless LLAMA_CPP
# names the prefix where you installed a build of your own.
set -eu
results=$(pwd -P)/benchmarks/results
llama=${LLAMA_CPP:-$results/llama.cpp}
mkdir -p "$results"

if ! cmp -s requirements/bench.txt "$results/packages/bench.txt"; then
    rm -rf "$results/packages"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
        --target "$results/packages" -r requirements/bench.txt
    cp requirements/bench.txt "$results/packages"
fi

# The last release, on its own pinned libraries.
if [ ! -e "$results/released" ]; then
    git archive --prefix=released/ ab0750e | tar -x -C "$results"
fi
(cd "$results/released" && PYTHON=$results/../../.venv/bin/python sh scripts/setup.sh runtime)

[ "${1:-}" = all ] || exit 0

if [ -z "${LLAMA_CPP:-}" ] && [ ! -e "$llama/include/llama.h" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "llama.cpp comes from conda-forge: install micromamba, or set LLAMA_CPP to your own build." >&2
        exit 2
    fi
    micromamba create --quiet --yes --prefix "$llama" --override-channels -c conda-forge 'llama.cpp=9222=cpu*'
fi
cc -O2 -shared -fPIC benchmarks/peers/llama_cpp.c -o "$results/llama_cpp.so" \
    -I"$llama/include" -L"$llama/lib" -Wl,-rpath,"$llama/lib" -lllama -lggml
