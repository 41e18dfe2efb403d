#!/bin/sh
# Installs an aarch64 Python with the serving packages, and writes FOLDER/python, which runs it under qemu.
# Usage, from the checkout's root: sh scripts/arm-python.sh FOLDER. It needs micromamba and qemu-user.
set -eu
mkdir -p "$1"
folder=$(cd "$1" && pwd -P)

CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$folder/root" --platform linux-aarch64 \
    --override-channels -c conda-forge python=3.11 sysroot_linux-aarch64=2.28 libstdcxx
.venv/bin/python -m pip install --quiet --upgrade --target "$folder/root/lib/python3.11/site-packages" \
    --python-version 3.11 --only-binary :all: --no-deps --no-compile -r requirements/serving.txt . \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64

# Neoverse N1 is Graviton 2. An OPENBLAS_CORETYPE of this machine would name an x86 core.
cat >"$folder/python" <<'END'
#!/bin/sh
root=$(dirname "$0")/root
unset OPENBLAS_CORETYPE
exec qemu-aarch64 -cpu neoverse-n1 -L "$root/aarch64-conda-linux-gnu/sysroot" "$root/bin/python3.11" "$@"
END
chmod +x "$folder/python"
