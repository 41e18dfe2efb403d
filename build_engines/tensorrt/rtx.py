"""Compiles a graph with TensorRT-RTX, which needs no GPU. Triton cannot load its plans."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from build_engines.tensorrt.compiler import Compiled, Profile
from rag_generator.errors import BundleError, UnavailableError

_LAYER = re.compile(
    r"^Name: (?P<Name>.*?), LayerType: (?P<LayerType>.*?), Inputs: \[(?P<Inputs>.*?)\], "
    r"(?:Constants|Outputs): .*TacticName: (?P<TacticName>.*?), .*Metadata: (?P<Metadata>.*)$",
    re.MULTILINE,
)
# See rtx_process.py. With a thread cache, the builder could be handed memory that the main heap has freed.
_STEADY_HEAP = {"PYTHONHASHSEED": "0", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


def preflight() -> None:
    if not all(map(importlib.util.find_spec, ("tensorrt_rtx_libs", "tensorrt_rtx_bindings"))):
        raise UnavailableError(
            "TensorRT-RTX is not installed. On x86-64 Linux, run `make setup-dev`, or "
            "`pip install tensorrt-rtx-cu13-libs tensorrt-rtx-cu13-bindings`."
        )


def compile_with_rtx(graph: Path, shapes: Profile, timing_cache: bytes, replay: bool) -> Compiled:
    """A `Compile`. TensorRT-RTX times no kernels, so there is no timing cache to follow or to give back."""
    root = Path(__file__).parents[2]
    code = f"import sys; sys.path.append({str(root)!r}); from {__package__}.rtx_process import main; main()"
    result = subprocess.run(
        [sys.executable, "-P", "-c", code, graph.name, json.dumps(shapes)],
        cwd=graph.parent,  # so that not even the length of the folder's name reaches the builder
        env=os.environ | _STEADY_HEAP,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        reason = (
            result.stderr.strip() or f"TensorRT-RTX ended with status {result.returncode} on {graph.name}."
        )
        raise BundleError(reason)
    layers = json.dumps({"Layers": read_layers(result.stdout)}, indent=1)
    return Compiled(graph.with_suffix(".plan").read_bytes(), layers, b"", {}, {})


def read_layers(log: str) -> list[dict[str, object]]:
    """The builder's logged layers, under the keys of the inspector's JSON. The inspector needs a GPU."""
    return [
        layer.groupdict()
        | {"Inputs": [{"Datatype": name} for name in re.findall(r"Datatype: (\w+)", layer["Inputs"])]}
        for layer in _LAYER.finditer(log)
    ]
