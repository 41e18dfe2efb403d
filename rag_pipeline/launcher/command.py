"""tritonserver's command line: which binary, and the settings that make it safe by default."""

import secrets
import shutil
from collections.abc import Collection
from pathlib import Path

from generator.errors import BadInputError, PipelineError
from rag_pipeline.launcher import embedded
from rag_pipeline.launcher.process import SHARED_MEMORY

CLOSED_APIS = ("model-repository", "shared-memory", "trace", "logging")
MIN_SHARED_MEMORY = 16 << 20


def executable(tritonserver: str | Path | None, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """The start of the command, and the variables that it needs."""
    if is_embedded(tritonserver):
        return embedded.prepare(scratch)
    found = shutil.which(str(tritonserver))
    if found is None:
        raise BadInputError(
            f"--tritonserver {tritonserver} is not a program that can be run; "
            "name one such as /opt/tritonserver/bin/tritonserver."
        )
    backends = Path(found).resolve().parent.parent / "backends"
    return [found, *([f"--backend-directory={backends}"] if backends.is_dir() else [])], {}


def is_embedded(tritonserver: str | Path | None) -> bool:
    ours = embedded.find_tritonserver()
    return tritonserver is None or (ours is not None and Path(tritonserver).resolve() == ours.resolve())


def listening_arguments(host: str, ports: dict[str, int]) -> list[str]:
    return [
        word for kind, port in ports.items() for word in (f"--{kind}-address={host}", f"--{kind}-port={port}")
    ]


def api_arguments(opened: Collection[str]) -> list[str]:
    """Close each API that is not `opened`. Triton can only ask for a header, so it asks for a random one."""
    if unknown := set(opened) - set(CLOSED_APIS):
        raise BadInputError(f"There is no closed API {min(unknown)!r}; choose from {', '.join(CLOSED_APIS)}.")
    arguments = ["--model-control-mode=explicit", "--load-model=*"] if "model-repository" in opened else []
    if closed := ",".join(api for api in CLOSED_APIS if api not in opened):
        rule = f"{closed}:closed-by-rag-pipeline={secrets.token_hex(16)}"
        arguments += [f"--http-restricted-api={rule}", f"--grpc-restricted-protocol={rule}"]
    return arguments


def shared_memory_arguments(region_prefix: str) -> list[str]:
    """Each model's region starts at 1 MiB, which some releases make 64, and grows with its requests."""
    try:
        free = shutil.disk_usage(SHARED_MEMORY).free
    except OSError:
        free = 0
    if free < MIN_SHARED_MEMORY:
        raise PipelineError(
            f"{SHARED_MEMORY} has {free >> 20} MiB of shared memory free, and Triton's Python models need "
            f"{MIN_SHARED_MEMORY >> 20} MiB to start; enlarge it (Docker: --shm-size=1g)."
        )
    return [
        f"--backend-config=python,shm-region-prefix-name={region_prefix}",
        f"--backend-config=python,shm-default-byte-size={1 << 20}",
    ]
