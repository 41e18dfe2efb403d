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

# Neoverse N1 is Graviton 2. ONNX Runtime crashes on the host's /proc/cpuinfo, and qemu looks in the sysroot first.
proc=$folder/root/aarch64-conda-linux-gnu/sysroot/proc
mkdir -p "$proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd asimddp\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x4\nCPU part\t: 0xd0c\nCPU revision\t: 1\n\n'
done >"$proc/cpuinfo"

cat >"$folder/python" <<'END'
#!/bin/sh
root=$(dirname "$0")/root
exec qemu-aarch64 -cpu neoverse-n1 -L "$root/aarch64-conda-linux-gnu/sysroot" "$root/bin/python3.11" "$@"
END
chmod +x "$folder/python"
