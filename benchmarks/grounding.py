"""How often a bundle's answers are right, and how well its confidence tells.

    python -m benchmarks.grounding DATA --repository DIR [--rows N]
    python -m benchmarks.grounding DATA --repository DIR --fit     # prints its part of confidence_fits.toml

DATA holds the question files named below, and documents/aws. Constants and weights come from each file's rows
0, 2, 4 and so on, and figures from the others. The threshold is the bundle's.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.how_to import how_to_rows
from build_engines.recording.confidence_fit import fitted_for, sample_of
from rag_evaluation.confidence import auroc, expected_calibration_error
from rag_evaluation.fitting import Fit, Sample, regression
from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question, read_questions
from rag_evaluation.scoring import token_f1
from rag_generator.answering.answer import answer_of
from rag_generator.answering.sentences import sentences
from rag_generator.bundle.contract import FEATURES, WEIGHT_KEYS
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.decoding.generation import Generation
from rag_generator.reading.ranking import stems
from rag_generator.request import Request
from rag_generator.service import Service
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

FILES = (
    *("tatqa-table", "tatqa-list", "boolq", "aws", "clapnq", "covid", "clapnq-miss"),
    *("nq", "squad", "hotpotqa", "nq-miss", "nq-near-miss", "squad-unanswerable"),
)
# In the fit. SQuAD's one easy passage teaches little, and made-up misses are surer to mislead than real ones.
EMPHASIS = {"squad": 0.5, "nq": 1.5, "clapnq": 2.0, "clapnq-miss": 2.0, "boolq-miss": 0.25}
_MISSING_THE_POINT = -1.0  # the prior of that weight, which only verdicts show

Written = dict[str, list[tuple[Question, Generation]]]


def half(folder: Path, first: int, most: int | None = None) -> dict[str, list[Question]]:
    files = {name: read_questions(folder / f"{name}.jsonl") for name in FILES}
    files["how-to"] = [
        Question(
            row["id"],
            row["question"],
            tuple(row["context"]),
            tuple(row["answers"]),
            titles=tuple(row["titles"]),
            kind=row["kind"],
        )
        for row in how_to_rows(folder / "documents" / "aws")
    ]
    files = {name: rows[first::2] for name, rows in files.items()}
    files["boolq-miss"] = list(filter(None, map(unsettled, files["boolq"])))
    return {name: rows[:most] for name, rows in files.items()}


def unsettled(question: Question) -> Question | None:
    """A BoolQ row without the sentences that share a word with the question, its subject apart."""
    title, _, text = (question.context or ("",))[0].partition(": ")
    said = [text[first:past] for first, past in sentences(text, 0, len(text))]
    point = stems(question.question) - stems(title)
    kept = [sentence for sentence in said if point.isdisjoint(stems(sentence))]
    is_changed = 0 < len(kept) < len(said)
    return replace(question, context=(f"{title}: {' '.join(kept)}",), answers=()) if is_changed else None


def asked(service: Service, files: dict[str, list[Question]]) -> Written:
    written: Written = {}
    for name, rows in files.items():
        jobs = service.run(Request(one.question, one.context, titles=one.titles or ()) for one in rows)
        written[name] = [(question, job.generation) for question, job in zip(rows, jobs, strict=True)]
    return written


def shipped_fit(written: Written) -> Fit:
    """Phrases are the most, so their weights are the prior of the other types'."""
    samples: list[Sample] = [
        sample._replace(emphasis=EMPHASIS.get(name, 1.0))
        for name, rows in written.items()
        for row in rows
        if (sample := sample_of(*row))
    ]
    prior = regression([one for one in samples if one.answer_type == "phrase"], [0.0] * len(FEATURES))
    prior[FEATURES.index("misses_point")] = _MISSING_THE_POINT
    return Fit.of(samples, dict.fromkeys(WEIGHT_KEYS, prior))


def report(written: Written, least: float) -> Iterator[str]:
    yield "| File | Rows | Right, before refusals | Right and given | Wrong with `ok` | F1 | F1 given |"
    yield "|---|---|---|---|---|---|---|"
    by_type: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for name, rows in written.items():
        shares = []
        for question, generation in rows:
            answer = answer_of(replace(generation, min_confidence=0.0))
            text, is_given = answer.text_output, answer.confidence >= least
            right = bool(text) and is_right(question, text, answer.quote)
            f1 = token_f1(text, question.answers) if question.answers else 0.0
            is_wrong_ok = is_given and answer.status == "ok" and not right
            shares.append((right, right and is_given, is_wrong_ok, f1, f1 * is_given))
            if text and name != "boolq-miss":
                by_type[answer.answer_type].append((answer.confidence, right))
        means = (f"{100 * fmean(column):.1f}" for column in zip(*shares, strict=True))
        yield f"| {name} | {len(rows)} | {' | '.join(means)} |"
    yield "\n| Type | Answers | Calibration error | AUROC |\n|---|---|---|---|"
    for name, answers in by_type.items():
        sure, rights = [one for one, _ in answers], [one for _, one in answers]
        error = expected_calibration_error(sure, rights)
        yield f"| {name} | {len(answers)} | {error:.3f} | {auroc(sure, rights) or 0:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--rows", type=int, help="the most from each half of a file")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    with closing(StoredService(arguments.repository / BUNDLE_PATH, Settings())) as service:
        written = asked(service, half(arguments.data, 0 if arguments.fit else 1, arguments.rows))
    contract, manifest = service.bundle.contract, service.bundle.manifest
    if not arguments.fit:
        print(*report(written, contract.acceptance.min_confidence), sep="\n")
        return
    reranker = manifest.reranker.weights_sha256 if manifest.reranker else None
    print(f"[{fitted_for(contract, manifest.source.weights_sha256, reranker)}]  # {manifest.source.model}")
    fit = shipped_fit(written)
    print(*(f"weights.{name} = {weights}" for name, weights in fit.weights.items()), sep="\n")
    print(f"right_quantiles = {fit.right_quantiles}")


if __name__ == "__main__":
    main()
