"""Run as a tritonserver with a TensorRT backend: the embedded one, with a stand-in for each plan model.

A stand-in keeps its generated config (tensors, batch size, warm-up), less what only a GPU can do.
"""

import os
import sys
from pathlib import Path

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from rag_pipeline.launcher import embedded

_OPTION = "--model-repository="


def write_program(folder):
    """The path to give as --tritonserver."""
    program = Path(folder) / "rehearsal-tritonserver"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{__file__}" "$@"\n', encoding="utf-8")
    program.chmod(0o755)
    return program


def _mirror(model, copy):
    plain = _read(model / "config.pbtxt")
    if plain.platform != "tensorrt_plan":
        copy.symlink_to(model)
        return
    (copy / "1").mkdir(parents=True)
    (copy / "configs").mkdir()
    (copy / "1" / plain.default_model_filename).symlink_to(model / "1" / plain.default_model_filename)
    (copy / "1" / "model.py").write_bytes(Path(__file__).with_name("stand_in.py").read_bytes())
    for path in model.rglob("*.pbtxt"):
        config = _read(path)
        config.parameters["cuda_graphs"].string_value = str(config.optimization.cuda.graphs)
        for field in ("platform", "default_model_filename", "optimization", "instance_group"):
            config.ClearField(field)
        config.backend = "python"
        config.instance_group.add(count=1, kind=model_config_pb2.ModelInstanceGroup.KIND_CPU)
        (copy / path.relative_to(model)).write_text(text_format.MessageToString(config), encoding="utf-8")


def _read(path):
    return text_format.Parse(path.read_bytes(), model_config_pb2.ModelConfig())


def _main(arguments):
    (link,) = (Path(word.removeprefix(_OPTION)) for word in arguments if word.startswith(_OPTION))
    if "--model-load-thread-count=1" not in arguments:
        sys.exit("error: plans must load one at a time")  # on a GPU they would only fail now and then
    scratch = link.parent / "rehearsal"  # the launcher's link lies in a folder that it removes
    (scratch / "models").mkdir(parents=True)
    for config in link.resolve().glob("*/config.pbtxt"):
        _mirror(config.parent, scratch / "models" / config.parent.name)
    start, variables = embedded.prepare(scratch)
    others = [word for word in arguments if not word.startswith(_OPTION)]
    os.execve(start[0], [*start, f"{_OPTION}{scratch / 'models'}", *others], os.environ | variables)


if __name__ == "__main__":
    _main(sys.argv[1:])
