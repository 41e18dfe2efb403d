"""golden.json: what the tokenizer, the engines and the whole pipeline gave when the bundle was built."""

from collections.abc import Sequence

import numpy as np

from rag_generator.bundle.manifest import Sha256, Stored, WithReranker
from rag_generator.engines.interface import Engine, Logits, Step
from rag_generator.errors import EngineError


class TokenizedText(Stored):
    text: str
    ids: list[int]


class LogitsCase(Stored):
    """A prompt, and the tokens that the decoder is then fed whatever it would choose."""

    input_ids: list[int]
    output_ids: list[
        int
    ]  # one step for each; the first step is fed the start token, and the last id is not fed


class GoldenLogits(Stored):
    digest: Sha256  # of golden_logits.bin: little-endian float32 [steps of all cases, vocabulary]
    cases: list[LogitsCase]


class GoldenAnswer(Stored):
    """A request with no options, and its answer under the output tensors' names."""

    question: str
    context: list[str]
    input_ids: list[int]
    text_output: str
    status: str
    method: str
    raw_output: str
    finish_reason: str
    score: float
    logits_digest: str


class GoldenScore(Stored):
    token_ids: list[int]
    question_length: int
    score: float


class GoldenReranker(Stored):
    platform: dict[str, str]  # the CPU's, whatever the target
    probes: list[TokenizedText]
    scores: list[GoldenScore]


class Golden(WithReranker):
    product_version: str
    platform: dict[str, str]
    probes: list[TokenizedText]
    logits: GoldenLogits
    answers: list[GoldenAnswer]
    reranker: GoldenReranker | None = None


def run_cases(engine: Engine, cases: Sequence[LogitsCase]) -> Logits:
    """[steps of all cases, vocab]. Uses no search, so that a better one never stops an old bundle."""
    rows = []
    for case in cases:
        (encoded,) = engine.encode([np.array(case.input_ids, np.int32)])
        if isinstance(encoded, EngineError):
            raise encoded
        cache = None
        for token in [engine.shape.start_token_id, *case.output_ids[:-1]]:
            (decoded,) = engine.step(
                [Step(encoded, cache, np.array([token], np.int32), np.zeros(1, np.int32))]
            )
            if isinstance(decoded, EngineError):
                raise decoded
            cache = decoded.cache
            rows.append(decoded.logits[0])
    return np.stack(rows)


def logits_bytes(logits: Logits) -> bytes:
    return logits.astype("<f4").tobytes()
