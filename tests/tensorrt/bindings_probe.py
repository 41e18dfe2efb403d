"""Runs `compile_plan` on NVIDIA's real Python bindings, with no library behind them. Prints its calls.

Enums, the logger and shapes are the real ones. Any other object is a shadow, which allows only what its
real class has, under the real argument names, and returns a shadow of the real return type.
"""

import json
import re
from pathlib import Path

from build_engines.tensorrt import compiler

trt = compiler.import_tensorrt()
calls = []
_RESULTS = {"bool": True, "int": 0, "str": "{}", "None": None, "IHostMemory": b"bytes"}


def _result(type_name):
    if inner := re.fullmatch(r"[Ll]ist\[(.*)\]", type_name):
        return [_result(inner[1])]
    name = type_name.rpartition(".")[2]
    return _RESULTS[name] if name in _RESULTS else Shadow(getattr(trt, name))


def _call(owner, name, arguments):
    for parameters, returned in re.findall(
        rf"{name}\(self: [\w.]+(.*)\) -> (.+)", getattr(owner, name).__doc__
    ):
        declared = dict(re.findall(r", (\w+): ([\w.]+)", parameters))
        if declared.keys() == arguments.keys():
            shown = {key: _checked(value, declared[key]) for key, value in arguments.items()}
            calls.append([name, shown])
            return _result(returned)
    raise TypeError(f"{owner.__name__}.{name} does not take {list(arguments)}")


def _checked(value, type_name):
    wanted = getattr(trt, type_name.rpartition(".")[2], None) if "tensorrt" in type_name else None
    if wanted is trt.Dims:
        return list(trt.Dims(value))
    if type_name.endswith("uffer"):
        return memoryview(value).nbytes
    actual = value.real if isinstance(value, Shadow) else type(value)
    if wanted and not issubclass(actual, wanted):
        raise TypeError(f"{actual} is not {type_name}")
    return value if isinstance(value, int | str) else getattr(value, "name", actual.__name__)


class Shadow:
    def __init__(self, real):
        self.__dict__.update(real=real, name=real.__name__)

    def __getattr__(self, name):
        member = getattr(self.real, name)
        if isinstance(member, property):
            return _result(member.fget.__doc__.rpartition("-> ")[2].strip())
        return lambda **arguments: _call(self.real, name, arguments)

    def __setattr__(self, name, value):
        declared = re.search(r"arg1: ([\w.]+)", getattr(self.real, name).fset.__doc__)[1]
        calls.append([name, _checked(value, declared)])


class Module:
    def __getattr__(self, name):
        real = getattr(trt, name)
        if name not in ("Builder", "OnnxParser", "Runtime"):
            return real
        return lambda **arguments: _call(real, "__init__", arguments) or Shadow(real)


if __name__ == "__main__":
    module, profile = Module(), {"min": {"x": (1, 2)}, "opt": {"x": (1, 3)}, "max": {"x": (1, 4)}}
    compiled = compiler.compile_plan(module, Path("encoder.onnx"), profile, b"", replay=True)
    logger = compiler._recording_logger(module)
    for severity in (trt.ILogger.Severity.WARNING, trt.ILogger.Severity.ERROR):
        trt.ILogger.log(logger, severity, severity.name)  # through C++, as TensorRT calls it
    summary = {"version": trt.__version__, "calls": calls, "errors": logger.errors}
    print(json.dumps(summary | {"tactics": len(compiled.tactics_after)}))
