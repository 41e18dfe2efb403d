"""How good `grounded`'s answers and refusals are, beside `direct` and a usual extractive reader.

    python -m benchmarks.grounding DATA --grounded DIR --direct DIR [--peer]
    python -m benchmarks.grounding DATA --grounded DIR --fit     # prints its part of confidence_fits.toml

DATA holds the question files named below. Constants and weights come from each file's rows 0, 2, 4 and so on,
and figures from the others.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from build_engines.recording.confidence_fit import fitted_for
from rag_evaluation.confidence import auroc, expected_calibration_error
from rag_evaluation.fitting import Fit
from rag_evaluation.questions import Question, read_questions
from rag_evaluation.scoring import RIGHT_F1, token_f1
from rag_generator.answering.answer import finding_of
from rag_generator.answering.confidence import features as features_of
from rag_generator.bundle.contract import FEATURES
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

ANSWERABLE, UNANSWERABLE = ("nq", "squad"), ("nq-miss", "nq-near-miss", "squad-unanswerable")
MIX = (*ANSWERABLE, *UNANSWERABLE)
KEEP_RIGHT = 0.89  # for a reader that has no threshold of its own
PEER = "distilbert/distilbert-base-cased-distilled-squad"

Files = dict[str, list[Question]]


class Row(NamedTuple):
    f1: float
    is_right: bool
    confidence: float | None  # None where no answer was given


def half(folder: Path, first: int) -> Files:
    return {name: read_questions(folder / f"{name}.jsonl")[first::2] for name in (*MIX, "hotpotqa")}


def judged(question: Question, text: str, confidence: float) -> Row:
    f1 = token_f1(text, question.answers or ())
    return Row(100 * f1, bool(question.answers) and f1 >= RIGHT_F1, confidence if text else None)


def requests(questions: Sequence[Question]) -> list[Request]:
    return [Request(question.question, question.context, min_confidence=0.0) for question in questions]


def ours(repository: Path, files: Files) -> dict[str, float]:
    with closing(StoredService(repository / BUNDLE_PATH, Settings())) as service:

        def ask(questions: list[Question]) -> list[Row]:
            answers = service.answer(requests(questions))
            return [judged(q, a.text_output, a.confidence) for q, a in zip(questions, answers, strict=True)]

        return figures(files, ask, service.bundle.contract.acceptance.min_confidence or None)


def peer(files: Files) -> dict[str, float]:
    """The best span of any passage, each read alone, with the product of its ends' probabilities."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(PEER)
    model = AutoModelForQuestionAnswering.from_pretrained(PEER).eval()

    def best_span(question: str, passage: str) -> tuple[float, float, str]:
        pair = tokenizer(question, passage, truncation="only_second", max_length=512, return_tensors="pt")
        outside = torch.tensor([part != 1 for part in pair.sequence_ids()])
        outputs = model(input_ids=pair.input_ids, attention_mask=pair.attention_mask)
        starts, ends = (x[0].masked_fill(outside, -1e9) for x in (outputs.start_logits, outputs.end_logits))
        spans = starts[:, None] + ends
        spans = spans.masked_fill(torch.ones_like(spans).triu().tril(29) == 0, -1e9)
        start, end = divmod(int(spans.argmax()), len(ends))
        text = passage[pair.token_to_chars(start).start : pair.token_to_chars(end).end]
        return float(spans.max()), float(starts.softmax(0)[start] * ends.softmax(0)[end]), text

    def ask(questions: list[Question]) -> list[Row]:
        with torch.inference_mode():
            found = [max(best_span(q.question, passage) for passage in q.context or ()) for q in questions]
        return [judged(q, text, sure) for q, (_, sure, text) in zip(questions, found, strict=True)]

    return figures(files, ask, None)


def figures(
    files: Files, ask: Callable[[list[Question]], list[Row]], least: float | None
) -> dict[str, float]:
    """With no threshold, it takes the one that keeps KEEP_RIGHT of these very rows' right answers."""
    rows = {name: ask(questions) for name, questions in files.items()}
    given = [row for name in MIX for row in rows[name] if row.confidence is not None]
    sure, right = [row.confidence for row in given], [row.is_right for row in given]
    if least is None:
        least = float(np.quantile([row.confidence for row in given if row.is_right], 1 - KEEP_RIGHT))

    def kept(some: list[Row]) -> float:
        return 100 * fmean(row.confidence is not None and row.confidence >= least for row in some)

    return {
        **{f"F1, {name}": fmean(row.f1 for row in rows[name]) for name in (*ANSWERABLE, "hotpotqa")},
        "right kept, mix": kept([row for row in given if row.is_right]),
        **{
            f"right kept, {name}": kept([row for row in rows[name] if row.is_right])
            for name in (*ANSWERABLE, "hotpotqa")
        },
        **{f"refused, {name}": 100 - kept(rows[name]) for name in UNANSWERABLE},
        "AUROC": auroc(sure, right),
        "calibration error": expected_calibration_error(sure, right),
        "threshold": least,
    }


def shipped_fit(repository: Path, files: Files) -> str:
    """SQuAD's one easy passage teaches nothing of retrieval, so the weights' proportions are fitted with a
    third of its rows. Their scale and the bias are then fitted on all rows."""
    rows = []
    with closing(StoredService(repository / BUNDLE_PATH, Settings())) as service:
        for name in MIX:
            jobs = service.run(requests(files[name]))
            for at, (question, job) in enumerate(zip(files[name], jobs, strict=True)):
                if text := (found := finding_of(job.generation)).choice.answer:
                    features = features_of(job.generation, found)
                    rows.append(
                        (features, judged(question, text, 0).is_right, name != "squad" or at % 3 == 0)
                    )
    x, right, is_chosen = map(np.array, zip(*rows, strict=True))
    weights = np.array(Fit.of(x[is_chosen], right[is_chosen], [0] * len(FEATURES)).weights)
    bias, scale = Fit.of(np.stack([x[:, 0], x @ weights], 1), right, [0, 1]).weights
    fit = Fit.with_weights(scale * weights + np.eye(len(weights))[0] * bias, x, right)
    manifest = service.bundle.manifest
    key = fitted_for(
        service.bundle.contract, manifest.source.weights_sha256, manifest.reranker.weights_sha256
    )
    heading = f"[{key}]  # {manifest.source.model}"
    return f"{heading}\nweights = {fit.weights}\nright_quantiles = {fit.right_quantiles}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--grounded", type=Path)
    parser.add_argument("--direct", type=Path)
    parser.add_argument("--peer", action="store_true", help=f"also run {PEER}")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    if arguments.fit:
        print(shipped_fit(arguments.grounded, half(arguments.data, 0)))
        return
    files = half(arguments.data, 1)
    results = {
        name: ours(path, files) for name in ("grounded", "direct") if (path := getattr(arguments, name))
    }
    print(json.dumps(results | ({PEER: peer(files)} if arguments.peer else {}), indent=1))


if __name__ == "__main__":
    main()
