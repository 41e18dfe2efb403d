"""Holds a build to Transformers."""

import numpy as np
import torch
from transformers import T5ForConditionalGeneration

from build_engines.build import build
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from tests.support.building import as_fp32


def reference_model(folder):
    return T5ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()


def assert_matches(model, options):
    build(as_fp32(options))
    bundle, expected = open_bundle(options.out / BUNDLE_PATH), []
    for case in bundle.golden.logits.cases:
        with torch.no_grad():
            output = model(torch.tensor([case.input_ids]), labels=torch.tensor([case.output_ids]))
        expected.append(output.logits[0].numpy())
    np.testing.assert_allclose(bundle.t5.golden, np.concatenate(expected), atol=1e-4)
