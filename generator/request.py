"""One question going in, and one answer coming out."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Request:
    """One row of a call. An option left as None takes the contract's value."""

    question: str
    context: tuple[str, ...] | None = None  # None: `question` is the whole prompt
    max_tokens: int | None = None
    beam_width: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int = 0
    stop_words: tuple[str, ...] = ()
    stop_token_ids: tuple[int, ...] = ()
    return_logits: bool = False


@dataclass(frozen=True, slots=True)
class Answer:
    """One row of `rag_pipeline`'s outputs, under the tensors' names."""

    text_output: str
    status: str
    method: str
    raw_output: str
    finish_reason: str
    score: float
    source: tuple[int, int, int]
    input_truncated: bool
    num_input_tokens: int
    num_output_tokens: int
    logits_digest: str
    bundle_id: str
