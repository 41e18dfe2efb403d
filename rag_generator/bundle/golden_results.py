"""golden.json: what the tokenizer, the engines and the whole pipeline gave when the bundle was built."""

from rag_generator.bundle.manifest import Sha256, Stored, WithReranker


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
