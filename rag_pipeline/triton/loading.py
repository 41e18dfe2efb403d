"""Opens the bundle beside `rag_t5`'s model.py, and proves its engine before any answer."""

import os
from collections.abc import Mapping
from pathlib import Path

from generator.bundle import Bundle, open_bundle
from generator.engines.interface import Engine
from generator.golden import run_cases
from generator.golden_results import LogitsCase
from generator.platform import default_threads
from rag_pipeline.triton.folklore import folklore_warnings
from rag_pipeline.triton.logs import log_event
from rag_pipeline.triton.settings import Settings


def open_model(args: Mapping[str, str], settings: Settings) -> tuple[Bundle, Engine]:
    for warning in folklore_warnings(os.environ):
        log_event("warning", "ignored_variable", message=warning)
    # The stub decodes file names as ASCII, so a name with accents must go back to its bytes first.
    repository = os.fsdecode(args["model_repository"].encode())
    bundle = open_bundle(Path(repository, args["model_version"], "bundle"))
    if bundle.manifest.target == "tensorrt":
        from rag_pipeline.triton.plan_engine import open_plan_engine

        return bundle, open_plan_engine(bundle)
    from generator.engines.cpu import CpuEngine

    return bundle, CpuEngine(bundle.folder, bundle.manifest.shape, settings.threads or default_threads())


def take_one_step(engine: Engine) -> None:
    """The least work that shows an engine alive."""
    end = [engine.shape.end_token_id]
    run_cases(engine, [LogitsCase(input_ids=end, output_ids=end)])
