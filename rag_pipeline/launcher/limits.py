"""The system's limits on memory and threads. Triton 2.51 hangs in silence when it meets one as it starts."""

import contextlib
import threading
from collections.abc import Iterable

import psutil

# The limit, its name for people, and the field of psutil's memory_info that counts against it.
_MEMORY_LIMITS = (
    ("RLIMIT_AS", "address space (ulimit -v)", "vms"),
    ("RLIMIT_DATA", "data size (ulimit -d)", "data"),
)
_M_ARENA_MAX = -8  # from malloc.h
_ARENAS = 2  # by default glibc makes eight for each core, and reserves 64 MiB for each
_ARENA_BYTES = 64 << 20


def server_variables(has_other_models: bool) -> dict[str, str]:
    """Spares each process the arenas and the BLAS threads that the pipeline's models never use."""
    if has_other_models and not _memory_limits():
        return {}
    return {"MALLOC_ARENA_MAX": str(_ARENAS), "OPENBLAS_NUM_THREADS": "1"}


def server_arguments() -> list[str]:
    """Triton keeps 32 threads for each Python model's calls to other models, and each stack is 8 MiB."""
    return ["--backend-config=python,thread-pool-size=8"] if _memory_limits() else []


def prepare_for_front() -> None:
    """Make room in this process for two sockets to each client, and for gRPC's threads."""
    import resource  # Windows has none, and every command imports this module

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # some sandboxes refuse their own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if _memory_limits():
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)


def limit_reached(processes: Iterable[psutil.Process]) -> str | None:
    """A sentence on the limit that one of `processes` stands at."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            for most, name, field in _memory_limits():
                if (used := getattr(process.memory_info(), field)) > most - _ARENA_BYTES:
                    return (
                        f"{process.name()} holds {used >> 20:,} MiB of the {most >> 20:,} MiB that its "
                        f"{name} is limited to; raise that limit."
                    )
    try:
        threading.Thread().start()
    except RuntimeError:
        return "No more threads may be started; raise ulimit -u, or the container's limit on processes."
    return None


def possible_causes() -> str:
    """For the start of a message on a failed start."""
    return "".join(
        f"Each process's {name} is limited to {most >> 20:,} MiB, which may be too little.\n"
        for most, name, _ in _memory_limits()
    )


def _memory_limits() -> list[tuple[int, str, str]]:
    import resource

    limits = [
        (resource.getrlimit(getattr(resource, kind))[0], name, field) for kind, name, field in _MEMORY_LIMITS
    ]
    return [limit for limit in limits if limit[0] != resource.RLIM_INFINITY]
