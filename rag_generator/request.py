"""One question going in, and one answer coming out.

These two classes are the table of the pipeline's tensors. The server and the clients read it, and
`make configs` writes it into each config.pbtxt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict, get_type_hints

from rag_generator.display import answer_html, outcome, sureness

NOT_SCORED = -1000.0  # in `passage_scores`; far below any reranker's score, and a number that JSON can hold
PADDING = -1  # fills the short rows of a tensor of whole numbers, as "" does those of a tensor of texts


class Tensor(NamedTuple):
    dtype: str  # NumPy's name; "object" holds UTF-8
    width: int = 1  # -1: any
    synonyms: str = ""  # other servers' names for this input

    @property
    def padding(self) -> str | float:
        """Fills short rows."""
        return "" if self.dtype == "object" else NOT_SCORED if self.dtype == "float32" else PADDING


_TEXT, _COUNT, _REAL = Tensor("object"), Tensor("int32"), Tensor("float32")
_MAX_TOKENS = """max_new_tokens max_length max_output_tokens max_completion_tokens max_output_len
    request_output_len num_predict n_predict"""
_STOP_WORDS = "stop stop_sequences stop_sequence stop_strings stop_words_list"


@dataclass(frozen=True, slots=True)
class Request:
    """One row of a call. An option left as None takes the contract's value."""

    question: str
    context: tuple[str, ...] | None = None  # None: `question` is the whole prompt
    max_tokens: Annotated[int | None, Tensor("int32", 1, _MAX_TOKENS)] = None
    beam_width: Annotated[int | None, Tensor("int32", 1, "use_beam_search num_beams beam_size best_of")] = (
        None
    )
    temperature: Annotated[float | None, Tensor("float32", 1, "do_sample sampling_temperature")] = None
    top_k: Annotated[int | None, Tensor("int32", 1, "runtime_top_k sampling_topk")] = None
    top_p: Annotated[float | None, Tensor("float32", 1, "runtime_top_p sampling_topp")] = None
    seed: Annotated[int, Tensor("uint64", 1, "random_seed")] = 0
    stop_words: Annotated[tuple[str, ...], Tensor("object", -1, _STOP_WORDS)] = ()
    stop_token_ids: Annotated[tuple[int, ...], Tensor("int32", -1, "end_id eos_token_id")] = ()
    min_confidence: Annotated[float | None, Tensor("float32", 1, "confidence_threshold")] = None
    return_logits: bool = False  # an input of rag_t5 alone
    titles: tuple[str, ...] = ()  # of the first passages, or of all


class Options(TypedDict, total=False):
    """A request's options. One that is left out, or None, takes the contract's value."""

    max_tokens: int | None
    beam_width: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    stop_words: Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    min_confidence: float | None


@dataclass(frozen=True, slots=True)
class Answer:
    """One row of `rag_pipeline`'s outputs, under the tensors' names."""

    text_output: Annotated[str, _TEXT]
    status: Annotated[str, _TEXT]
    method: Annotated[str, _TEXT]
    raw_output: Annotated[str, _TEXT]
    finish_reason: Annotated[str, _TEXT]
    score: Annotated[float, _REAL]
    source: Annotated[tuple[int, int, int], Tensor("int32", 3)]
    input_truncated: Annotated[bool, Tensor("bool")]
    num_input_tokens: Annotated[int, _COUNT]
    num_output_tokens: Annotated[int, _COUNT]
    logits_digest: Annotated[str, _TEXT]
    bundle_id: Annotated[str, _TEXT]
    # These are None from a server that lacks them.
    confidence: Annotated[float | None, _REAL] = None
    passages_read: Annotated[tuple[int, ...] | None, Tensor("int32", -1)] = None
    answer_type: Annotated[str | None, _TEXT] = None
    quote: Annotated[str | None, _TEXT] = None
    quote_source: Annotated[tuple[int, int, int] | None, Tensor("int32", 3)] = None
    passage_scores: Annotated[tuple[float, ...] | None, Tensor("float32", -1)] = None
    document: Annotated[str | None, _TEXT] = None
    location: Annotated[str | None, _TEXT] = None
    retrieved: Annotated[tuple[str, ...] | None, Tensor("object", -1)] = None
    index_id: Annotated[str | None, _TEXT] = None
    threshold: Annotated[float | None, _REAL] = None  # the `min_confidence` that this row was held to
    calibrated: Annotated[bool | None, Tensor("bool")] = None  # or `confidence` is the tokens' probability

    def _repr_html_(self) -> str:
        facts = [outcome(self.status, self.method)]
        if self.confidence is not None and self.raw_output:
            missed = self.threshold if self.method == "low_confidence" else None
            facts.append(sureness(self.confidence, self.calibrated, missed))
        passage, offset, _ = self.quote_source or (-1, -1, -1)
        if passage >= 0:
            facts.append(f"{self.document}, {self.location}" if self.document else f"passage {passage}")
        index, start, end = self.source
        marked = (start - offset, end - offset) if index == passage >= 0 else (0, 0)
        return answer_html(self.text_output, self.quote or "", marked, facts)


def _tensors(row: type) -> dict[str, Tensor]:
    hints = get_type_hints(row, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}


OPTIONS, OUTPUTS = _tensors(Request), _tensors(Answer)
INPUTS = {
    "text_input": Tensor("object", 1, "prompt question query inputs"),
    "context": Tensor("object", -1, "contexts passage passages documents"),
    **OPTIONS,
    "titles": Tensor("object", -1, "title"),
}
