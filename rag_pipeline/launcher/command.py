"""tritonserver's command line: which binary, and the settings that make it safe by default."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.launcher import embedded
from rag_pipeline.launcher.process import SHARED_MEMORY

CLOSED_APIS = ("model-repository", "shared-memory", "trace", "logging")
MIN_SHARED_MEMORY = 16 << 20
OWN_PYTHON_MODELS = ("rag_t5", "rag_t5_stream", "answer_extractor", "answer_extractor_stream")
# The header reaches the models as a request parameter, for their log.
TRACE_ARGUMENTS = tuple(f"--{kind}-header-forward-pattern=(?i)^x-request-id$" for kind in ("http", "grpc"))
_PATH_SETTING = re.compile(r"((?:file|dir|directory|repository)=)(?!\w+://)([^/].*)")
_TENSOR_LIST = re.compile(rb"^\s*(input|output)\s*[:\[{]", re.MULTILINE)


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
    return [os.path.abspath(found), *([f"--backend-directory={backends}"] if backends.is_dir() else [])], {}


def is_embedded(tritonserver: str | Path | None) -> bool:
    ours = embedded.find_tritonserver()
    return tritonserver is None or (ours is not None and Path(tritonserver).resolve() == ours.resolve())


def with_absolute_paths(arguments: Sequence[str]) -> list[str]:
    """For a server that runs in another folder, as in --log-file=triton.log."""
    return [_PATH_SETTING.sub(lambda found: found[1] + os.path.abspath(found[2]), word) for word in arguments]


def listening_arguments(hosts: dict[str, str], ports: dict[str, int]) -> list[str]:
    return [
        word for kind in ports for word in (f"--{kind}-address={hosts[kind]}", f"--{kind}-port={ports[kind]}")
    ]


def has_other_python_models(repository: Path) -> bool:
    return any(file.parts[-3] not in OWN_PYTHON_MODELS for file in repository.glob("*/*/model.py"))


def auto_complete_arguments(repository: Path, opened: Collection[str]) -> list[str]:
    """Auto-completion starts each Python model twice, so it is on only where a model may need it.

    A stock vLLM model does: its config.pbtxt names no tensors. So may one that is loaded later.
    """
    models = [path for path in repository.iterdir() if path.is_dir() and not path.name.startswith(".")]
    is_needed = "model-repository" in opened or not all(map(_names_its_tensors, models))
    return [] if is_needed else ["--disable-auto-complete-config"]


def _names_its_tensors(model: Path) -> bool:
    try:
        return len(set(_TENSOR_LIST.findall((model / "config.pbtxt").read_bytes()))) == 2
    except OSError:
        return False


def plan_arguments(repository: Path, tritonserver: str | Path | None) -> list[str]:
    """What TensorRT plans need. Other repositories are spared these imports, which load NumPy."""
    if not (repository / "rag_t5_encoder").exists():
        return []
    from rag_generator.bundle.loading import BUNDLE_PATH
    from rag_generator.engines.tensorrt import server as plan_server

    if is_embedded(tritonserver) and plan_server.needs_tensorrt_backend(repository):
        raise BadInputError(
            f"{repository} holds TensorRT plans, which the embedded server cannot run; "
            "name one that can with --tritonserver PATH."
        )
    return plan_server.server_arguments(repository / BUNDLE_PATH)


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
