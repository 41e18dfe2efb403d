"""Opens the bundle beside `rag_t5`'s model.py, and proves its engine before any answer."""

import os
from collections.abc import Mapping
from pathlib import Path

from generator.bundle.golden_check import run_cases
from generator.bundle.golden_results import LogitsCase
from generator.bundle.loading import Bundle, open_bundle
from generator.engines.interface import Engine
from generator.engines.runtimes import RUNTIMES
from generator.engines.tensorrt.ignored_variables import ignored_variable_warnings
from generator.platform import default_threads
from rag_pipeline.triton.logs import log_event
from rag_pipeline.triton.plan_calls import plan_call
from rag_pipeline.triton.settings import Settings


def open_model(args: Mapping[str, str], settings: Settings) -> tuple[Bundle, Engine]:
    for warning in ignored_variable_warnings(os.environ):
        log_event("warning", "ignored_variable", message=warning)
    # The stub decodes file names as ASCII, so a name with accents must go back to its bytes first.
    repository = os.fsdecode(args["model_repository"].encode())
    bundle = open_bundle(Path(repository, args["model_version"], "bundle"))
    manifest, threads = bundle.manifest, settings.threads or default_threads()
    return bundle, RUNTIMES[manifest.target].open_engine(
        bundle.folder, manifest.shape, manifest.platform, threads, plan_call
    )


def take_one_step(engine: Engine) -> None:
    """The least work that shows an engine alive."""
    end = [engine.shape.end_token_id]
    run_cases(engine, [LogitsCase(input_ids=end, output_ids=end)])
