"""Asks two slots the same questions, alone and under load, and records every difference."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from rag_evaluation.paired import paired_difference
from rag_evaluation.questions import Question
from rag_evaluation.scoring import exact_match, token_f1
from rag_generator.errors import BadInputError
from rag_generator.request import Answer
from rag_pipeline.rollout import matrix
from rag_pipeline.rollout.causes import compare_facts
from rag_pipeline.rollout.comparison import (
    Change,
    ChangedAnswer,
    Comparison,
    Inconsistency,
    ModeResult,
    Said,
    SlotResult,
)
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.divergence import Divergence, Trace, find_divergence
from rag_pipeline.rollout.matrix import DEFAULTS, Case, same_answer
from rag_pipeline.rollout.running import Progress, Replies, SlotFailures, ask_all, on_each
from rag_pipeline.rollout.slot import Slot
from rag_pipeline.rollout.verdict import judge, judge_failures

DEFAULT_CONCURRENCY = 8
_TRACES = 6  # each costs a vocabulary of floats for every step, from both slots


@dataclass(frozen=True, slots=True)
class CompareOptions:
    questions: Sequence[Question] | None = None  # None: the golden questions of both slots
    min_agreement: float | None = None  # with neither this nor max_f1_loss, bits and facts must be the same
    sample: int = matrix.DEFAULT_SAMPLE
    concurrency: int = DEFAULT_CONCURRENCY
    max_f1_loss: float | None = None  # in points out of 100


def compare(blue: Slot, green: Slot, options: CompareOptions, progress: Progress) -> Comparison:
    if options.max_f1_loss is not None and all(item.answers is None for item in options.questions or ()):
        raise BadInputError(
            "--max-f1-loss needs labelled questions; give --input a file whose rows have 'answers'."
        )
    report = Comparison(
        SlotResult(blue.url), SlotResult(green.url), options.min_agreement, max_f1_loss=options.max_f1_loss
    )
    try:
        _measure([blue, green], options, progress, report)
    except SlotFailures as failures:
        judge_failures(report, failures.errors)
    else:
        judge(report)
    return report


def _measure(slots: list[Slot], options: CompareOptions, progress: Progress, report: Comparison) -> None:
    """Fills `report` as it goes, so that a run that breaks off still names the causes."""
    described = on_each(slots, Slot.probe)
    report.blue.bundle_id, report.green.bundle_id = (slot.manifest.bundle_id for slot in described)
    report.facts = compare_facts(*described)

    questions = _golden_questions(described) if options.questions is None else options.questions
    if not questions:
        raise BadInputError("There are no questions to compare; name a file of them with --input.")
    cases = matrix.cases(questions, min(slot.limit("max_beam_width") for slot in described), options.sample)
    with progress("Asking both slots, one request at a time", len(cases)) as advance:
        alone = ask_all(slots, cases, 1, advance)
    mixed = random.Random(0).sample(cases, len(cases))  # so that beams, samples and streams share batches
    with progress(f"Asking both slots, {options.concurrency} requests at a time", len(cases)) as advance:
        loaded = ask_all(slots, mixed, options.concurrency, advance)

    _record_differences(report, cases, *alone)
    _record_quality(report, cases, *alone)
    for (name, result), quiet, busy in zip(report.slots.items(), alone, loaded, strict=True):
        _record_latency(result, quiet, busy)
        report.inconsistencies += _inconsistencies(name, result.bundle_id, quiet, busy)
    report.traces = [_trace(slots, described, case) for case in _most_telling(cases, *alone)]


def _golden_questions(described: Sequence[Description]) -> list[Question]:
    distinct = {(item.question, item.context): item for slot in described for item in slot.golden_questions()}
    return [
        dataclasses.replace(item, id=f"golden-{number}") for number, item in enumerate(distinct.values(), 1)
    ]


def _same_bits(one: Answer, other: Answer) -> bool:
    """Of the outputs that both have: an older repository lacks some."""
    ours, theirs = (dataclasses.asdict(answer) | {"bundle_id": None} for answer in (one, other))
    return all(ours[name] == theirs[name] for name in ours if None not in (ours[name], theirs[name]))


def _record_differences(report: Comparison, cases: list[Case], blue: Replies, green: Replies) -> None:
    for mode, group in matrix.by_mode(cases).items():
        ours, theirs = ([replies[case].answer for case in group] for replies in (blue, green))
        same, same_bits = sum(map(same_answer, ours, theirs)), sum(map(_same_bits, ours, theirs))
        shares = (matrix.extracted_share([(a.status, a.method) for a in side]) for side in (ours, theirs))
        report.modes.append(ModeResult(mode.name, len(group), same, same_bits, *shares))
        if mode == DEFAULTS:
            report.agreement = same / len(group)
        report.changed_answers += [
            _changed(case, one, other)
            for case, one, other in zip(group, ours, theirs, strict=True)
            if not same_answer(one, other)
        ]


def _changed(case: Case, blue: Answer, green: Answer) -> ChangedAnswer:
    asked = case.question
    ours, theirs = _said(blue, asked), _said(green, asked)
    change: Change | None = None
    if ours.f1 is not None and theirs.f1 is not None:
        change = "better" if theirs.f1 > ours.f1 else "worse" if theirs.f1 < ours.f1 else "tie"
    return ChangedAnswer(asked.id, case.mode.name, asked.question, ours, theirs, asked.answers, change)


def _said(answer: Answer, asked: Question) -> Said:
    f1 = None if asked.answers is None else 100 * token_f1(answer.text_output, asked.answers)
    return Said(answer.text_output, answer.status, answer.method, answer.confidence, f1)


def _record_quality(report: Comparison, cases: list[Case], blue: Replies, green: Replies) -> None:
    labels = {
        case: answers
        for case in cases
        if case.mode == DEFAULTS and (answers := case.question.answers) is not None
    }
    if not labels:
        return
    scores = []
    for result, replies in ((report.blue, blue), (report.green, green)):
        pairs = [(replies[case].answer.text_output, answers) for case, answers in labels.items()]
        scores.append([token_f1(*pair) for pair in pairs])
        result.f1 = 100 * fmean(scores[-1])
        result.exact_match = 100 * fmean(exact_match(*pair) for pair in pairs)
    report.quality = paired_difference(scores[0], scores[1], report.max_f1_loss)


def _record_latency(result: SlotResult, alone: Replies, loaded: Replies) -> None:
    plain = [case for case in alone if case.mode == DEFAULTS]
    result.seconds_alone = [round(alone[case].seconds, 5) for case in plain]
    result.seconds_under_load = [round(loaded[case].seconds, 5) for case in plain]


def _inconsistencies(
    name: str, bundle_id: str | None, alone: Replies, loaded: Replies
) -> Iterator[Inconsistency]:
    for case, reply in alone.items():
        where = name, case.question.id, case.mode.name
        if {reply.answer.bundle_id, loaded[case].answer.bundle_id} != {bundle_id}:
            yield Inconsistency(*where, "came from another bundle than the one described", True)
            continue
        for other, when in ((loaded[case], "under load"), (alone[case.unstreamed], "without streaming")):
            if reply.answer != other.answer:
                changed = not same_answer(reply.answer, other.answer)
                yield Inconsistency(
                    *where, f"gave {'another answer' if changed else 'other bits'} {when}", changed
                )


def _most_telling(cases: list[Case], blue: Replies, green: Replies) -> list[Case]:
    """Changed text before changed bits alone. Twins get one trace, which shows a gap of zero."""
    pairs = {case: (blue[case].answer, green[case].answer) for case in cases if not case.mode.stream_of}
    differing = [case for case, pair in pairs.items() if not _same_bits(*pair)]
    differing.sort(key=lambda case: pairs[case][0].raw_output == pairs[case][1].raw_output)
    return differing[:_TRACES] or cases[:1]


def _trace(slots: list[Slot], described: list[Description], case: Case) -> Divergence:
    def trace(slot: Slot) -> Trace:
        own = described[slots.index(slot)]
        most = min(own.contract["generation"]["max_tokens"], own.limit("max_logit_steps"))
        return slot.trace(case.question, case.options | {"max_tokens": most})

    return find_divergence(case.question.id, case.mode.name, *on_each(slots, trace))
