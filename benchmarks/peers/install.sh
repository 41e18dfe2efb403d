#!/bin/sh
# Installs the peers that requirements/dev.txt lacks into benchmarks/results. Run it from the project's root.
# llama.cpp is conda-forge's, unless LLAMA_CPP names the prefix where you installed a build of your own.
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

if [ -z "${LLAMA_CPP:-}" ] && [ ! -e "$llama/include/llama.h" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "llama.cpp comes from conda-forge: install micromamba, or set LLAMA_CPP to your own build." >&2
        exit 2
    fi
    micromamba create --quiet --yes --prefix "$llama" --override-channels -c conda-forge 'llama.cpp=9222=cpu*'
fi
cc -O2 -shared -fPIC benchmarks/peers/llama_cpp.c -o "$results/llama_cpp.so" \
    -I"$llama/include" -L"$llama/lib" -Wl,-rpath,"$llama/lib" -lllama -lggml
