"""Sets two slots' replies side by side: which outputs and answers differ, and which slot is right."""

import dataclasses
from collections import Counter
from statistics import fmean

from rag_evaluation.judging import is_right
from rag_evaluation.paired import paired_difference
from rag_evaluation.questions import Question
from rag_evaluation.scoring import exact_match, token_f1
from rag_generator.request import Answer
from rag_pipeline.rollout import documents, matrix
from rag_pipeline.rollout.comparison import Change, ChangedAnswer, Comparison, ModeResult, Said, is_withheld
from rag_pipeline.rollout.matrix import DEFAULTS, Case, same_answer

Pairs = dict[Case, tuple[Answer, Answer]]  # blue's and green's

# The ids say who answered, and are among the facts.
_COMPARED = [
    field.name for field in dataclasses.fields(Answer) if field.name not in ("bundle_id", "index_id")
]


def differing_outputs(blue: Answer, green: Answer) -> list[str]:
    """An output that a server lacks is None, and is left out for both."""
    values = {name: (getattr(blue, name), getattr(green, name)) for name in _COMPARED}
    return [name for name, pair in values.items() if None not in pair and pair[0] != pair[1]]


def record_differences(report: Comparison, pairs: Pairs) -> None:
    outputs = {case: differing_outputs(*pair) for case, pair in pairs.items()}
    report.differing_outputs = dict(Counter(name for names in outputs.values() for name in names))
    for mode, group in matrix.by_mode(list(pairs)).items():
        same = sum(same_answer(*pairs[case]) for case in group)
        same_bits = sum(not outputs[case] for case in group)
        sides = zip(*(pairs[case] for case in group), strict=True)
        shares = (matrix.extracted_share([(a.status, a.method) for a in side]) for side in sides)
        report.modes.append(ModeResult(mode.name, len(group), same, same_bits, *shares))
        if mode == DEFAULTS:
            report.agreement = same / len(group)

    # A quotation can make a reply right, so it counts for neither slot where one has none to give.
    if "quote" in report.blue.lacks + report.green.lacks:
        pairs = {case: (_unquoted(blue), _unquoted(green)) for case, (blue, green) in pairs.items()}
    files = {file.name for file in report.changed_files}
    for case in filter(outputs.get, pairs):
        item = _changed(case, *pairs[case], files)
        # The same words may be right in one slot alone, by their quotation.
        if not same_answer(*pairs[case]) or item.blue.right != item.green.right:
            report.changed_answers.append(item)

    plain = {case: pair for case, pair in pairs.items() if case.mode == DEFAULTS}
    tied = (name for item in report.changed_answers if item.mode == DEFAULTS.name for name in item.files)
    report.changed_files = documents.with_counts(report.changed_files, plain.values(), tied)
    _record_quality(report, plain)


def _unquoted(answer: Answer) -> Answer:
    return dataclasses.replace(answer, quote=None)


def _changed(case: Case, blue: Answer, green: Answer, files: set[str]) -> ChangedAnswer:
    asked = case.question
    ours, theirs = _said(blue, asked), _said(green, asked)
    change: Change | None = None
    if asked.answers is not None:
        change = "tie" if ours.right == theirs.right else "better" if theirs.right else "worse"
    behind = documents.files_behind(blue, green, files)
    return ChangedAnswer(
        asked.id, case.mode.name, asked.question, ours, theirs, asked.answers, change, behind
    )


def _said(answer: Answer, asked: Question) -> Said:
    return Said(
        answer.text_output,
        answer.status,
        answer.method,
        answer.confidence,
        f1=None if asked.answers is None else 100 * token_f1(answer.text_output, asked.answers),
        right=None if asked.answers is None else _is_right(answer, asked),
        withheld=answer.raw_output if is_withheld(answer.method) else None,
        threshold=answer.threshold,
        calibrated=answer.calibrated,
        quote=answer.quote,
        document=answer.document,
        location=answer.location,
    )


def _is_right(answer: Answer, asked: Question) -> bool:
    return is_right(asked, answer.text_output, answer.quote or "")


def _record_quality(report: Comparison, plain: Pairs) -> None:
    scores = []
    for side, result in enumerate(report.slots.values()):
        answers = [(pair[side], case.question) for case, pair in plain.items()]
        result.withheld = sum(is_withheld(answer.method) for answer, _ in answers)
        texts = [
            (answer.text_output, asked.answers) for answer, asked in answers if asked.answers is not None
        ]
        if texts:
            scores.append(
                [float(_is_right(answer, asked)) for answer, asked in answers if asked.answers is not None]
            )
            result.right = 100 * fmean(scores[-1])
            result.f1 = 100 * fmean(token_f1(*text) for text in texts)
            result.exact_match = 100 * fmean(exact_match(*text) for text in texts)
    if scores:
        report.quality = paired_difference(scores[0], scores[1], report.max_f1_loss)
