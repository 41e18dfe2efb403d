"""An engine that writes what a test tells it to, for the logic around the model. The tokenizer is real."""

import functools
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from generator.bundle.contract import parse_contract
from generator.bundle.tokenizer import Tokenizer
from generator.engines.interface import Decoded, ModelShape
from generator.pipeline import Pipeline

END = 1


@functools.cache
def flan_tokenizer():
    path = Path(hf_hub_download("google/flan-t5-small", "tokenizer.json"))
    return Tokenizer(path.read_text(encoding="utf-8"), END)


class ScriptedEngine:
    """Each script is a little less likely than the one before it. Off the scripts, the text ends."""

    shape = ModelShape(32128, 8, 1, 8, 1, 1, 0, END)

    def __init__(self, *scripts):
        self.scripts = [(*flan_tokenizer().encode(script), END) for script in scripts]
        self.batch_sizes = []

    def encode(self, prompts):
        return list(prompts)

    def step(self, steps):
        self.batch_sizes.append(len(steps))
        return [self.decode(step) for step in steps]

    def decode(self, step):
        beams = zip(step.parents.tolist(), step.tokens.tolist(), strict=True)
        written = [(*step.cache[parent], token) for parent, token in beams] if step.cache else [()]
        logits = np.full((len(written), self.shape.vocab_size), -30, dtype=np.float32)
        logits[:, END] = -20
        for row, ids in zip(logits, written, strict=True):
            for rank, script in reversed(list(enumerate(self.scripts))):
                if script[: len(ids)] == ids and len(ids) < len(script):
                    row[script[len(ids)]] = -rank
        return Decoded(logits, written)

    def close(self):
        pass


def scripted_pipeline(*scripts, contract=""):
    return Pipeline(ScriptedEngine(*scripts), flan_tokenizer(), parse_contract(contract))
