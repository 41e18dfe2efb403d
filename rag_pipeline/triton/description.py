"""What a server says of itself: a fixed list of facts, and never a secret.

`check` and `compare` read this across releases, so keys are only ever added.
"""

import json
import os
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from generator.bundle import Bundle
    from generator.golden import GoldenVerdict

FORMAT_VERSION = 1

# Variables that can change the arithmetic. Thread counts cannot, so they are not here.
ARITHMETIC_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG",
    "GLIBC_TUNABLES",
    "NPY_DISABLE_CPU_FEATURES",
    "NPY_ENABLE_CPU_FEATURES",
    "NVIDIA_TF32_OVERRIDE",
    "OPENBLAS_CORETYPE",
)
_SETTINGS = ("threads", "max_batch_rows", "max_queue_rows", "max_queue_seconds", "require_same_bits")


def product_version() -> str:
    return metadata.version("triton-rag-pipeline")


def describe(bundle: "Bundle", verdict: "GoldenVerdict", settings: Mapping[str, object]) -> str:
    from generator.platform import platform_facts

    def stored(name: str) -> object:
        return json.loads((bundle.folder / name).read_bytes())

    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "manifest": stored("manifest.json"),
            "contract": bundle.contract.to_dict(),
            "golden": stored("golden.json"),
            "runtime": {
                "product_version": product_version(),
                "platform": platform_facts(),
                "environment": {name: os.environ.get(name) for name in ARITHMETIC_VARIABLES},
                "settings": {name: settings[name] for name in _SETTINGS if name in settings},
                "golden_digest": verdict.digest,
                "golden_warning": verdict.warning,
            },
        }
    )
