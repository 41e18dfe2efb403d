"""One bundle's answers to labelled questions, judged. The fields are the keys of `eval --json`."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from rag_evaluation.confidence import CalibrationBin, auroc, calibration_bins, expected_calibration_error
from rag_evaluation.intervals import Interval, mean_interval, share_interval
from rag_evaluation.judged import Judged
from rag_evaluation.thresholds import Threshold, is_kept, lowest_reaching, thresholds

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Share:
    count: int
    total: int
    share: float
    interval: Interval


@dataclass(frozen=True, slots=True)
class Prediction:
    """What asking with one `min_confidence` gives. A share of no questions is None."""

    min_confidence: float
    coverage: Share | None  # questions answered
    precision: Share | None  # answers that are right
    right_kept: Share | None  # right answers that are not withheld
    unanswerable_refused: Share | None
    # Of all questions. A refusal is right, and scores 100, only where there is no answer.
    right: Share | None
    f1: float


@dataclass(frozen=True, slots=True)
class Kind:
    """The questions that have one value in the column `kind`."""

    kind: str | None
    right: Share | None
    f1: float | None
    at_contract: Prediction


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Every figure but the predictions is with nothing withheld."""

    bundle_id: str
    model: str
    index_id: str | None
    questions: int
    answerable: int
    unanswerable: int
    right: Share | None  # of all questions
    # Out of 100, on the answerable questions.
    f1: float | None
    f1_interval: Interval | None
    exact_match: float | None
    exact_match_interval: Interval | None
    unanswerable_refused: Share | None
    document_retrieved: Share | None  # of the questions that were asked of an index and name a document
    passage_read: Share | None  # of the questions whose answering passage is known
    right_when_read: Share | None
    uncalibrated: int  # answers whose confidence was not fitted
    auroc: float | None
    calibration_error: float | None
    calibration: list[CalibrationBin]
    target_precision: float | None
    min_confidence: float | None  # the lowest that reaches the target
    at_target: Prediction | None
    at_contract: Prediction | None  # None where the repository gives no confidence
    thresholds: list[Threshold]
    kinds: list[Kind]
    failed: Sequence[str]  # why, for each row that is left out
    rows: Sequence[Judged]

    def to_json(self) -> str:
        fields = dataclasses.asdict(dataclasses.replace(self, rows=[]))
        fields["rows"] = [row.to_dict() for row in self.rows]
        if self.target_precision is None:
            del fields["target_precision"], fields["min_confidence"], fields["at_target"]
        return json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2)


def evaluate(
    rows: Sequence[Judged],
    contract_threshold: float,
    target_precision: float | None,
    model: str,
    failed: Sequence[str] = (),
) -> Evaluation:
    """`rows` were asked with a `min_confidence` of 0."""
    answerable = [row for row in rows if row.is_answerable]
    f1 = [100 * row.f1 for row in answerable]
    exact = _share([row.is_exact for row in answerable])
    given = [(c, row.is_right) for row in rows if row.is_given and (c := row.answer.confidence) is not None]
    confidence, right = [value for value, _ in given], [is_right for _, is_right in given]
    table = thresholds(confidence, right, len(rows))
    chosen = None if target_precision is None else lowest_reaching(table, target_precision)
    return Evaluation(
        bundle_id=rows[0].answer.bundle_id,
        model=model,
        index_id=next((row.answer.index_id for row in rows if row.answer.index_id), None),
        questions=len(rows),
        answerable=len(answerable),
        unanswerable=len(rows) - len(answerable),
        right=_share([row.is_right for row in rows]),
        f1=fmean(f1) if f1 else None,
        f1_interval=mean_interval(f1, (0, 100)) if f1 else None,
        exact_match=100 * exact.share if exact else None,
        exact_match_interval=(100 * exact.interval[0], 100 * exact.interval[1]) if exact else None,
        unanswerable_refused=_share([not row.is_given for row in rows if not row.is_answerable]),
        document_retrieved=_share([r.document_retrieved for r in rows if r.document_retrieved is not None]),
        passage_read=_share([row.passage_read for row in rows if row.passage_read is not None]),
        right_when_read=_share([row.is_right for row in rows if row.passage_read]),
        uncalibrated=sum(row.is_given and row.answer.calibrated is False for row in rows),
        auroc=auroc(confidence, right),
        calibration_error=expected_calibration_error(confidence, right),
        calibration=calibration_bins(confidence, right),
        target_precision=target_precision,
        min_confidence=chosen.min_confidence if chosen else None,
        at_target=predict(rows, chosen.min_confidence) if chosen else None,
        at_contract=None if rows[0].answer.confidence is None else predict(rows, contract_threshold, True),
        thresholds=table,
        kinds=_kinds(rows, contract_threshold),
        failed=failed,
        rows=rows,
    )


def predict(rows: Sequence[Judged], min_confidence: float, of_contract: bool = False) -> Prediction:
    """With `min_confidence` in each request, or as the contract's, which some rows are not held to."""

    def passes(row: Judged) -> bool:
        return (of_contract and row.is_as_served) or is_kept(row.answer.confidence or 0, min_confidence)

    pairs = [(row, row.is_given and passes(row)) for row in rows]
    return Prediction(
        min_confidence,
        coverage=_share([kept for _, kept in pairs]),
        precision=_share([row.is_right for row, kept in pairs if kept]),
        right_kept=_share([kept for row, kept in pairs if row.is_right and row.is_given]),
        unanswerable_refused=_share([not kept for row, kept in pairs if not row.is_answerable]),
        right=_share([row.is_right if kept else not row.is_answerable for row, kept in pairs]),
        f1=100 * fmean(row.f1 if kept else not row.is_answerable for row, kept in pairs),
    )


def _kinds(rows: Sequence[Judged], contract_threshold: float) -> list[Kind]:
    groups: dict[str | None, list[Judged]] = {}
    for row in rows:
        groups.setdefault(row.question.kind, []).append(row)
    return [
        Kind(
            kind,
            _share([row.is_right for row in group]),
            fmean(f1) if (f1 := [100 * row.f1 for row in group if row.is_answerable]) else None,
            predict(group, contract_threshold, True),
        )
        for kind, group in sorted(groups.items(), key=lambda pair: (pair[0] is None, pair[0] or ""))
        if groups.keys() != {None}
    ]


def _share(flags: Sequence[bool]) -> Share | None:
    count, total = sum(flags), len(flags)
    return Share(count, total, count / total, share_interval(count, total)) if total else None
