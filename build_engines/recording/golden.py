"""Records what a new bundle's tokenizer, engines and pipeline give, for every later load to be held to."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rag_evaluation.question_sets import default_questions
from rag_evaluation.questions import Question
from rag_generator.answering.answer import answer_of
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.golden_results import (
    Golden,
    GoldenAnswer,
    GoldenLogits,
    GoldenReranker,
    GoldenScore,
    LogitsCase,
    TokenizedText,
    logits_bytes,
    run_cases,
)
from rag_generator.bundle.manifest import GOLDEN, GOLDEN_LOGITS
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import Reranker
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_bytes
from rag_generator.request import Request
from rag_generator.service import Service
from rag_generator.version import PRODUCT_VERSION

# Where tokenizers differ: spaces, digits, normal forms, unknown letters, special tokens.
_PROBES = (
    "The quick brown fox didn't jump over 13 lazy dogs.",
    "two  spaces,\ta tab,\n\nblank lines and a\u00a0no-break space",
    "$1,234.56 (7.8%) on 2021-03-04 at 09:15",
    "café cafe\u0301 Straße ﬁne ＡＢＣ ½ “quoted” — dash",
    "año 東京 🙂 {braces} <tags> back\\slash",
    "</s> <pad> <unk> <extra_id_0>",
)
_GUIDE = """## Ferry

The ferry waits in the harbour when the wind is strong, because its ramp cannot be lowered. Dogs may travel.

| Ticket | Adult | Child |
|---|---|---|
| Single | 4.50 | 2.00 |
| Return | 8.00 | 3.50 |

## Booking

To book a crossing:

1. Choose a **day**.
2. Pay at the [kiosk](https://example.org/kiosk).
"""
_OF_EACH_TYPE = (
    "What does a return ticket cost for a child?",
    "May dogs travel on the ferry?",
    "What are the types of ticket in the table?",
    "How do I book a crossing?",
)
_ANSWERS = 8
_STEPS = 4


def record_golden(folder: Path, service: Service, target: str, reranker: GoldenReranker | None) -> None:
    """Only the project's own questions are used, since a server shows its golden results to any caller."""
    questions, tokenizer, contract = default_questions("evaluation"), service.tokenizer, service.contract
    cases = _cases(questions, tokenizer, contract)
    logits = logits_bytes(run_cases(service.engine, cases))
    golden = Golden(
        product_version=PRODUCT_VERSION,
        platform=RUNTIMES[target].platform_facts(),
        probes=[TokenizedText(text=text, ids=tokenizer.encode(text)) for text in _probe_texts(contract)],
        logits=GoldenLogits(digest=hash_bytes(logits), cases=cases),
        answers=_answers(questions, service),
        reranker=reranker,
    )
    (folder / GOLDEN_LOGITS).write_bytes(logits)
    (folder / GOLDEN).write_bytes(golden.model_dump_json().encode() + b"\n")


def golden_scores(reranker: Reranker, tokenizer: PairTokenizer) -> GoldenReranker:
    """A question beside its own passage, another's, a few words and none."""
    own, other = default_questions("evaluation")[10:26:15]
    texts = [(question.context or ("",))[0] for question in (own, other)]
    pairs = tokenizer.pairs(own.question, [*texts, texts[0][:40], ""])
    return GoldenReranker(
        platform=RUNTIMES["cpu"].platform_facts(),
        probes=[
            TokenizedText(text=text, ids=tokenizer.encode(text))
            for text in (*_PROBES, "[CLS] [SEP] [UNK] ##ing")
        ],
        scores=[
            GoldenScore(token_ids=pair.token_ids.tolist(), question_length=pair.question_length, score=score)
            for pair, score in zip(pairs, reranker.score(pairs), strict=True)
        ],
    )


def _probe_texts(contract: BundleContract) -> list[str]:
    marks = (*contract.extraction.delimiters, *contract.extraction.stop)
    return [*marks, *(f"So. {mark} 42" for mark in marks), contract.prompt.template, *_PROBES]


def _cases(questions: Sequence[Question], tokenizer: Tokenizer, contract: BundleContract) -> list[LogitsCase]:
    """A short prompt, a middling one, and one past the last bucket of relative positions."""
    limits, cases = contract.limits, []
    for question, length in zip(questions[10::15], (12, 67, 200), strict=False):
        text = " ".join([question.question, *(question.context or ())])
        ids = tokenizer.encode(text)[: min(length, limits.max_input_tokens) - 1]
        fed = tokenizer.encode(" ".join([*(question.answers or ()), text]))[
            : min(_STEPS, limits.max_output_tokens)
        ]
        cases.append(LogitsCase(input_ids=[*ids, tokenizer.end_token_id], output_ids=fed))
    return cases


def _answers(questions: Sequence[Question], service: Service) -> list[GoldenAnswer]:
    requests = []
    # A stride that meets every kind of question, and the retrievals of several passages too.
    asked = [Request(question.question, question.context) for question in questions[::13][:_ANSWERS]]
    if service.contract.generation.answer_types:
        asked += [Request(question, (_GUIDE,)) for question in _OF_EACH_TYPE]
    for request in asked:
        with suppress(BadInputError):  # longer than a narrow contract allows
            service.check(request)
            requests.append(request)
    outputs = GoldenAnswer.model_fields.keys() - {"question", "context", "input_ids"}
    return [
        GoldenAnswer(
            question=request.question,
            context=list(request.context or ()),
            input_ids=job.attempt.input_ids.tolist(),
            **{name: getattr(answer_of(job.generation), name) for name in outputs},
        )
        for request, job in zip(requests, service.run(requests), strict=True)
    ]
