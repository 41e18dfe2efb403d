#!/bin/sh
# Installs an aarch64 Python with the packages that build and serve, and writes FOLDER/python, which runs it under qemu.
# Usage, from the checkout's root: sh scripts/arm-python.sh FOLDER. It needs micromamba and qemu-user.
set -eu
mkdir -p "$1"
folder=$(cd "$1" && pwd -P)

CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$folder/root" --platform linux-aarch64 \
    --override-channels -c conda-forge python=3.11 sysroot_linux-aarch64=2.28 libstdcxx
# The embedded tritonserver is left out: no server runs under the emulator.
grep -v '^nvidia-pytriton' requirements/runtime.txt | .venv/bin/uv pip install --quiet --no-deps -r - . \
    --target "$folder/root/lib/python3.11/site-packages" --python .venv/bin/python \
    --python-version 3.11 --python-platform aarch64-manylinux_2_28

# Neoverse N1 is Graviton 2. An OPENBLAS_CORETYPE of this machine would name an x86 core.
cat >"$folder/python" <<'END'
#!/bin/sh
root=$(dirname "$0")/root
unset OPENBLAS_CORETYPE
exec qemu-aarch64 -cpu neoverse-n1 -L "$root/aarch64-conda-linux-gnu/sysroot" "$root/bin/python3.11" "$@"
END
chmod +x "$folder/python"
