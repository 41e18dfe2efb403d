"""All that touches the `tensorrt` module, in calls that 10.8, 11 and TensorRT-RTX share."""

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rag_generator.errors import BundleError

OLDEST_VERSION = (10, 8)  # the first with an editable timing cache
_TIMING_ITERATIONS = 4  # steadier choices than the default of 1; a replay times nothing

Profile = Mapping[str, Mapping[str, tuple[int, ...]]]  # "min", "opt" or "max" -> input -> shape


@dataclass(frozen=True, slots=True)
class Compiled:
    plan: bytes
    inspection: str  # the inspector's JSON
    timing_cache: bytes
    tactics_before: Mapping[str, int]
    tactics_after: Mapping[str, int]


# (ONNX file, profile, timing cache to start from, whether it must be replayed) -> the result
Compile = Callable[[Path, Profile, bytes, bool], Compiled]


def import_tensorrt() -> Any | None:
    # The second is NVIDIA's wheel of bindings alone, which uses the libraries of the image it is in.
    for name in ("tensorrt", "tensorrt_bindings"):
        try:
            return importlib.import_module(name)
        except (ImportError, OSError):
            continue
    return None


def compile_plan(trt: Any, graph: Path, shapes: Profile, timing_cache: bytes, replay: bool) -> Compiled:
    compiled = build_plan(trt, graph, shapes, timing_cache, replay)
    runtime = trt.Runtime(logger=_recording_logger(trt))
    engine = runtime.deserialize_cuda_engine(serialized_engine=compiled.plan)
    if engine is None:
        raise BundleError(f"TensorRT cannot load the {graph.stem} that it built. Check free GPU memory.")
    inspector = engine.create_engine_inspector()
    inspection = inspector.get_engine_information(format=trt.LayerInformationFormat.JSON)
    del inspector, engine  # before the runtime, which must outlive them
    return replace(compiled, inspection=inspection)


def build_plan(trt: Any, graph: Path, shapes: Profile, timing_cache: bytes, replay: bool) -> Compiled:
    """The part that TensorRT-RTX does with no GPU. The inspection is the list of layers in the log."""
    logger = _recording_logger(trt)
    logger.errors, logger.layers = [], ""
    builder = trt.Builder(logger=logger)
    network = builder.create_network(flags=1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network=network, logger=logger)
    if not parser.parse_from_file(model=str(graph)):
        reasons = "; ".join(str(parser.get_error(index=index)) for index in range(parser.num_errors))
        raise BundleError(
            f"TensorRT {trt.__version__} cannot parse {graph.name}: {reasons}. Please report it."
        )

    config = _configure(trt, builder, shapes, replay)
    cache = config.create_timing_cache(serialized_timing_cache=timing_cache)
    before = _attach(config, cache)
    plan = builder.build_serialized_network(network=network, config=config)
    if plan is None:
        remedy = (
            "Leave out --timing-cache if it is from another build"
            if replay
            else "If it ran out of memory, lower the contract's [limits]; otherwise please report it"
        )
        raise BundleError(
            f"TensorRT could not build {graph.stem}: {'; '.join(logger.errors[-3:])}. {remedy}."
        )
    used_cache = config.get_timing_cache()
    return Compiled(bytes(plan), logger.layers, bytes(used_cache.serialize()), before, _tactics(used_cache))


def _configure(trt: Any, builder: Any, shapes: Profile, replay: bool) -> Any:
    config = builder.create_builder_config()
    config.clear_flag(flag=trt.BuilderFlag.TF32)
    config.set_flag(flag=trt.BuilderFlag.EDITABLE_TIMING_CACHE)
    config.set_flag(flag=trt.BuilderFlag.DISABLE_COMPILATION_CACHE)  # a bundle's cache holds no code
    # From 10.12 on, this gives a beam the same arithmetic in every place.
    if hasattr(trt.BuilderFlag, "DISTRIBUTIVE_INDEPENDENCE"):
        config.set_flag(flag=trt.BuilderFlag.DISTRIBUTIVE_INDEPENDENCE)
    if replay:
        config.set_flag(flag=trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
    config.avg_timing_iterations = _TIMING_ITERATIONS
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    profile = builder.create_optimization_profile()
    for name in shapes["min"]:
        profile.set_shape(
            input=name, min=shapes["min"][name], opt=shapes["opt"][name], max=shapes["max"][name]
        )
    if config.add_optimization_profile(profile=profile) < 0:
        raise BundleError(f"TensorRT refused the profile {shapes}. Lower the contract's [limits].")
    return config


def _attach(config: Any, cache: Any) -> dict[str, int]:
    """NVIDIA's recipe: `update` pins an entry, and the device check, which can refuse another card of the
    same model, is left to the comparison of tactics afterwards."""
    pinned = cache is not None and all(
        cache.update(key=key, value=cache.query(key=key)) for key in cache.queryKeys()
    )
    if not pinned or not config.set_timing_cache(cache=cache, ignore_mismatch=True):
        raise BundleError(
            "TensorRT refused the timing cache: it is damaged, or from another version. "
            "Leave out --timing-cache to record anew."
        )
    return _tactics(cache)


def _tactics(cache: Any) -> dict[str, int]:
    tactics = {}
    for key in cache.queryKeys():
        entry = cache.query(key=key)
        tactics[str(key)] = entry.tacticHash
    return tactics


@functools.cache  # TensorRT keeps the first logger that it is given, for the life of the process
def _recording_logger(trt: Any) -> Any:
    class Recorder(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []
            self.layers = ""

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)
            elif message.startswith("Layers:"):
                self.layers = message

    return Recorder()
