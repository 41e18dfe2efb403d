"""What of this machine can change a bit of the logits, and how many threads it can keep busy."""

import math
import os
import platform
from importlib import import_module
from pathlib import Path

# The instruction sets by which ONNX Runtime and NumPy choose their kernels.
_FEATURES = ("SSE41", "AVX", "AVX2", "FMA3", "AVX512F", "AVX512_SKX", "AVX512VNNI", "ASIMD", "ASIMDDP", "SVE")


def machine() -> str:
    """Under Linux's name, whatever macOS or Windows calls it."""
    name = platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


def cpu_features() -> dict[str, bool]:
    """NumPy asks the CPU itself. /proc/cpuinfo may be absent, and under an emulator describes the host."""
    return dict(import_module("numpy._core._multiarray_umath").__cpu_features__)


def cpu_class() -> str:
    """Such as "x86_64 AuthenticAMD sse41 avx avx2 fma3". Makers approximate differently, so they count."""
    present = cpu_features()
    lines = _read(Path("/proc/cpuinfo")).splitlines()
    makers = [
        line.split(":")[1].strip() for line in lines if line.startswith(("vendor_id", "CPU implementer"))
    ]
    return " ".join([machine(), *makers[:1], *(f.lower() for f in _FEATURES if present.get(f))])


def default_threads(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The cores that this process may use. Rounded down: threads past a CPU quota only get throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    folders = {cgroup_root, cgroup_root / "cpu"}
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            path = Path(group.lstrip("/"))
            folders |= {cgroup_root / controllers / part for part in (path, *path.parents)}
    return max(1, int(min(cores, *map(_quota, folders))))


def _quota(folder: Path) -> float:
    words = _read(folder / "cpu.max").split() or [
        _read(folder / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    # No limit is written as "max" in cgroup version 2, and as -1 in version 1.
    return int(words[0]) / int(words[1]) if len(words) == 2 and all(map(str.isdigit, words)) else math.inf


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
