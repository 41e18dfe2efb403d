"""Which results keep their bits on another CPU? Runs one bundle natively and under `qemu-x86_64 -cpu ...`."""

import argparse
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper

from benchmarks.fingerprints import REQUESTS, served
from benchmarks.workload import built_repository
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.engines.onnx.engine import GraphEngine
from rag_generator.portable_math import exp, log
from rag_generator.service import Service

# The float operators of the FP32 graphs, by their number of inputs.
_OPERATORS = {
    1: ("Sqrt", "ReduceMean", "Softmax", "Tanh", "Erf", "Sigmoid"),
    2: ("Add", "Mul", "Div", "MatMul"),
}


def fingerprints(repository: Path) -> dict[str, str]:
    """What this CPU gives. `runs_on` is the only entry that is not a result."""
    bundle = open_bundle(repository / BUNDLE_PATH)
    with closing(GraphEngine(bundle.folder, bundle.manifest.shape, 1)) as engine:
        (answer,) = Service(engine, bundle.tokenizer, bundle.contract).answer([REQUESTS["greedy"]])
    found = served(repository) | {"On ONNX Runtime, greedy: logits_digest": answer.logits_digest}
    return found | {name: hashlib.sha256(result.tobytes()).hexdigest() for name, result in _float_operators()}


def _float_operators() -> Iterator[tuple[str, NDArray[Any]]]:
    x = np.random.default_rng(0).integers(1, 2**22, (192, 192)).astype(np.float32) / np.float32(2**20)
    for count, kinds in _OPERATORS.items():
        for kind in kinds:
            source, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
            graph = helper.make_graph(
                [helper.make_node(kind, ["x"] * count, ["y"])], kind, [source], [result]
            )
            model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
            session = onnxruntime.InferenceSession(model.SerializeToString())
            yield f"FP32 graphs' {kind}", session.run(None, {"x": x})[0]
    totals = exp(-x).sum(axis=1).tolist()
    yield "The search's exp", exp(-x)
    yield "The search's log of a sum", np.array([log(total) for total in totals])


def blas_conflict(qemu: str, cpu: str) -> str | None:
    """Why NumPy cannot start on `cpu`, if the environment holds its OpenBLAS to a later CPU's code."""
    core = os.environ.get("OPENBLAS_CORETYPE")
    probe = [qemu, "-cpu", cpu, sys.executable, "-c", "import numpy"]
    if core and subprocess.run(probe, capture_output=True).returncode == -signal.SIGILL:
        return f"OPENBLAS_CORETYPE is {core}, whose code an emulated {cpu} cannot run; run where it is unset."
    return None


def emulated(qemu: str, cpu: str, repository: Path) -> dict[str, str]:
    command = [
        qemu,
        "-cpu",
        cpu,
        sys.executable,
        "-m",
        __spec__.name,
        "--json",
        "--repository",
        str(repository),
    ]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=Path(__file__).parents[1])
    if result.returncode:
        sys.exit(blas_conflict(qemu, cpu) or f"The run on an emulated {cpu} failed:\n{result.stderr}")
    return dict(json.loads(result.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, help="a `cpu` repository (default: flan-t5-small, INT8)")
    parser.add_argument(
        "--cpu", action="append", help="qemu's name; may be repeated (default: Nehalem, Haswell)"
    )
    parser.add_argument("--json", action="store_true", help="print this CPU's results, and emulate nothing")
    options = parser.parse_args()
    repository = (options.repository or built_repository("google/flan-t5-small")).resolve()
    native = fingerprints(repository)
    if options.json:
        print(json.dumps(native))
        return
    qemu = shutil.which("qemu-x86_64") or sys.exit("qemu-x86_64 is not installed; install qemu-user.")
    others = {cpu: emulated(qemu, cpu, repository) for cpu in options.cpu or ("Nehalem", "Haswell")}
    titles = " | ".join(f"{cpu}, {found['runs_on']}" for cpu, found in others.items())
    print(f"| Against {native.pop('runs_on')} | {titles} |\n|---|{'---|' * len(others)}")
    for name, value in native.items():
        verdicts = ("same" if found[name] == value else "differs" for found in others.values())
        print(f"| {name} | {' | '.join(verdicts)} |")


if __name__ == "__main__":
    main()
