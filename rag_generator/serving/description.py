"""What a server says of itself: a fixed list of facts, and never a secret.

`check` and `compare` read this across releases, so keys are only ever added.
"""

import json
import os
from collections.abc import Mapping
from importlib import metadata

from rag_documents.index import Index
from rag_generator.bundle.golden_check import GoldenVerdict
from rag_generator.bundle.loading import Bundle
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.version import PRODUCT_VERSION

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
_TEXT_LIBRARIES = ("tokenizers", "regex")  # they change no logit, but can change ids and answers
_SETTINGS = ("threads", "max_batch_rows", "max_queue_rows", "max_queue_seconds", "require_same_bits")


def describe(
    bundle: Bundle,
    verdict: GoldenVerdict,
    scores: GoldenVerdict | None,
    settings: Mapping[str, object],
    index: Index | None,
) -> str:
    runtime = {
        "product_version": PRODUCT_VERSION,
        "platform": RUNTIMES[bundle.manifest.target].platform_facts(),
        "libraries": {name: metadata.version(name) for name in _TEXT_LIBRARIES},
        "environment": {name: os.environ.get(name) for name in ARITHMETIC_VARIABLES},
        "settings": {name: settings[name] for name in _SETTINGS if name in settings},
        "golden_digest": verdict.digest,
        "golden_warning": verdict.warning,
        **({"reranker_golden_digest": scores.digest} if scores else {}),
    }
    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "manifest": bundle.manifest.model_dump(mode="json"),
            "contract": bundle.contract.to_dict(),
            "golden": bundle.golden.model_dump(mode="json"),
            "runtime": runtime,
            "index": index and {"index_id": index.index_id, "files": index.files},
        }
    )
