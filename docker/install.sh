#!/bin/sh
# Installs this checkout and its locked dependencies into a new virtual environment, which has no pip.
# Usage, from the checkout's root: sh docker/install.sh cpu|gpu FOLDER
set -eu

kind=$1
venv=$2

install() {
    python3 -m pip --python "$venv/bin/python" install --quiet --no-cache-dir --no-deps "$@"
}

python3 -m venv --without-pip "$venv"
case $kind in
cpu)
    install -r requirements/runtime.txt .
    ;;
gpu)
    # The image has its own tritonserver, and its own TensorRT, whose version the bindings must share.
    grep -v '^nvidia-pytriton' requirements/gpu.txt >"$venv/requirements.txt"
    install -r "$venv/requirements.txt" .
    tensorrt=$("$venv/bin/python" -c 'from rag_generator.engines.tensorrt.device import device_facts as f; print(f()["tensorrt"])')
    if [ "$tensorrt" = none ]; then
        echo "install.sh: there is no libnvinfer here; start from nvcr.io/nvidia/tritonserver:<release>-py3." >&2
        exit 1
    fi
    install "tensorrt-cu13-bindings==$tensorrt"
    ;;
*)
    echo "install.sh: the kind is '$kind'; choose cpu or gpu." >&2
    exit 2
    ;;
esac
"$venv/bin/rag-pipeline" --version
