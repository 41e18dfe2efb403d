"""Engines over tiny checkpoints, and fixed scripts of tokens to run through any engine without a search."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.graphs.cpu import write_cpu_engines
from rag_generator.bundle.contract import load_preset
from rag_generator.engines.interface import Step
from tests.support.tiny_models import write_tiny_t5

# Sizes that the compiled kernels take, with a vocabulary that fills no whole panel.
KERNEL_SIZES = {"d_model": 128, "d_kv": 16, "num_heads": 4, "d_ff": 192, "vocab_size": 261}
VARIANTS = {
    "flan": {},
    "original": {"feed_forward_proj": "relu", "tie_word_embeddings": True, "num_decoder_layers": 1},
    "gelu": {"feed_forward_proj": "gelu", "d_kv": 128, "num_heads": 1, "num_decoder_layers": 3},
    "silu": {
        "feed_forward_proj": "gated-silu",
        "d_kv": 48,
        "relative_attention_num_buckets": 8,
        "relative_attention_max_distance": 10,
    },
}


@dataclass(frozen=True)
class TinyEngines:
    model: Path
    shape: object
    statistics: dict
    int8: Path
    fp32: Path


def write_tiny_engines(folder, variant="flan"):
    model = write_tiny_t5(folder / "model", **KERNEL_SIZES | VARIANTS[variant])
    checkpoint = open_checkpoint(str(model))
    statistics = calibrate(checkpoint, [script.prompt for script in scripts([40] * 4, seed=99)], 8)
    for precision in ("int8", "fp32"):
        write_cpu_engines(checkpoint, folder / precision, precision, statistics, load_preset("direct").limits)
    return TinyEngines(model, checkpoint.config.shape, statistics, folder / "int8", folder / "fp32")


@dataclass(frozen=True)
class Script:
    prompt: np.ndarray
    steps: list  # of (tokens, parents)


def scripts(lengths, steps=3, beams=(1,), seed=0, vocab=200):
    """A script for each prompt length. They take the beam widths in turn, and shuffle their beams."""
    random = np.random.default_rng(seed)

    def script(length, width):
        moves = [(np.zeros(1, np.int32), np.zeros(1, np.int32))]
        while len(moves) < steps:
            parents = random.integers(len(moves[-1][0]), size=width, dtype=np.int32)
            moves.append((random.integers(vocab, size=width, dtype=np.int32), parents))
        return Script(random.integers(vocab, size=length, dtype=np.int32), moves)

    return [script(length, beams[index % len(beams)]) for index, length in enumerate(lengths)]


def run_together(engine, rows, starts=None):
    """Each script's logits [all beams of all steps, vocab]. A row joins the batch at its turn in `starts`."""
    starts = starts or [0] * len(rows)
    encoded = engine.encode([row.prompt for row in rows])
    caches, logits = [None] * len(rows), [[] for _ in rows]
    for turn in range(max(start + len(row.steps) for start, row in zip(starts, rows, strict=True))):
        active = [at for at, row in enumerate(rows) if 0 <= turn - starts[at] < len(row.steps)]
        steps = [Step(encoded[at], caches[at], *rows[at].steps[turn - starts[at]]) for at in active]
        for at, decoded in zip(active, engine.step(steps), strict=True):
            caches[at] = decoded.cache
            logits[at].append(decoded.logits)
    return [np.concatenate(parts) for parts in logits]


def run_alone(engine, rows):
    return [run_together(engine, [row])[0] for row in rows]


def rows_that_differ(first, second):
    return [at for at, (a, b) in enumerate(zip(first, second, strict=True)) if a.tobytes() != b.tobytes()]
