"""Asks two slots the same questions, alone and under load, and records every difference."""

import dataclasses
import functools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rag_evaluation.questions import Question
from rag_generator.errors import BadInputError
from rag_pipeline.rollout import matrix
from rag_pipeline.rollout.causes import compare_facts, interface_fact
from rag_pipeline.rollout.comparison import Comparison, Inconsistency, SlotResult
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.differences import Pairs, differing_outputs, record_differences
from rag_pipeline.rollout.divergence import Divergence, Trace, find_divergence
from rag_pipeline.rollout.documents import changed_files
from rag_pipeline.rollout.matrix import DEFAULTS, Case, same_answer
from rag_pipeline.rollout.running import Progress, Replies, SlotFailures, ask_all, on_each
from rag_pipeline.rollout.slot import Slot
from rag_pipeline.rollout.verdict import judge, judge_failures

DEFAULT_CONCURRENCY = 8
_TRACES = 6  # each costs a vocabulary of floats for every step, from both slots


@dataclass(frozen=True, slots=True)
class CompareOptions:
    questions: Sequence[Question] | None = None  # None: the golden questions of both slots
    min_agreement: float | None = None  # with neither this nor max_loss, bits and facts must be the same
    sample: int = matrix.DEFAULT_SAMPLE
    concurrency: int = DEFAULT_CONCURRENCY
    max_loss: float | None = None  # of right answers, in points out of 100


def compare(blue: Slot, green: Slot, options: CompareOptions, progress: Progress) -> Comparison:
    if options.max_loss is not None and all(item.answers is None for item in options.questions or ()):
        raise BadInputError(
            "--max-loss needs labelled questions; give --input a file whose rows have 'answers'."
        )
    report = Comparison(
        SlotResult(blue.url), SlotResult(green.url), options.min_agreement, max_f1_loss=options.max_loss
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
    described = on_each(slots, lambda slot: slot.probe())
    for result, own in zip(report.slots.values(), described, strict=True):
        result.bundle_id, result.index_id, result.model = own.manifest.bundle_id, own.index_id, own.model_name
    report.facts, report.changed_files = compare_facts(*described), changed_files(*described)
    report.blue.lacks, report.green.lacks = on_each(slots, lambda slot: slot.lacks())
    report.facts.append(interface_fact(report.blue.lacks, report.green.lacks))

    questions = _golden_questions(*described) if options.questions is None else options.questions
    if not questions:
        raise BadInputError("There are no questions to compare; name a file of them with --input.")
    if report.blue.index_id or report.green.index_id:
        questions = [item.for_index() for item in questions]
    if "titles" in report.blue.lacks + report.green.lacks:
        questions = [dataclasses.replace(item, titles=None) for item in questions]
    judged = [item for item in questions if options.max_loss is None or item.answers is not None]
    report.searches = sum(item.context is None for item in judged)
    cases = matrix.cases(questions, min(slot.limit("max_beam_width") for slot in described), options.sample)
    with progress("Asking both slots, one request at a time", len(cases)) as advance:
        alone = ask_all(slots, cases, 1, advance)
    mixed = random.Random(0).sample(cases, len(cases))  # so that beams, samples and streams share batches
    with progress(f"Asking both slots, {options.concurrency} requests at a time", len(cases)) as advance:
        loaded = ask_all(slots, mixed, options.concurrency, advance)

    pairs = {case: (alone[0][case].answer, alone[1][case].answer) for case in cases}
    record_differences(report, pairs)
    for (name, result), quiet, busy in zip(report.slots.items(), alone, loaded, strict=True):
        _record_latency(result, quiet, busy)
        report.inconsistencies += _inconsistencies(name, result, quiet, busy)
    report.traces = [_trace(slots, described, case) for case in _most_telling(pairs)]


def _golden_questions(blue: Description, green: Description) -> list[Question]:
    distinct = {
        (item.question, item.context): item for slot in (blue, green) for item in slot.golden_questions()
    }
    golden = [
        dataclasses.replace(item, id=f"golden-{number}") for number, item in enumerate(distinct.values(), 1)
    ]
    # These show that twins search alike. They are no way to judge other documents.
    return golden + (blue.index_questions() if blue.index_id == green.index_id else [])


def _record_latency(result: SlotResult, alone: Replies, loaded: Replies) -> None:
    plain = [case for case in alone if case.mode == DEFAULTS]
    result.seconds_alone = [round(alone[case].seconds, 5) for case in plain]
    result.seconds_under_load = [round(loaded[case].seconds, 5) for case in plain]


def _inconsistencies(
    name: str, result: SlotResult, alone: Replies, loaded: Replies
) -> Iterator[Inconsistency]:
    for case, reply in alone.items():
        found = functools.partial(
            Inconsistency, name, case.question.id, case.mode.name, question=case.question.question
        )
        both = reply.answer, loaded[case].answer
        if any(answer.bundle_id != result.bundle_id for answer in both):
            yield found("came from another bundle than the one described", True)
        elif any(answer.index_id and answer.index_id != result.index_id for answer in both):
            yield found("came from another index than the one described", True)
        else:
            for other, when in ((loaded[case], "under load"), (alone[case.unstreamed], "without streaming")):
                if reply.answer != other.answer:
                    changed = not same_answer(reply.answer, other.answer)
                    yield found(f"gave {'another answer' if changed else 'other bits'} {when}", changed)


def _most_telling(pairs: Pairs) -> list[Case]:
    """One case a question, changed text before changed bits alone. Twins get one, with a gap of zero."""
    differing = [case for case, pair in pairs.items() if not case.mode.stream_of and differing_outputs(*pair)]
    differing.sort(key=lambda case: pairs[case][0].raw_output == pairs[case][1].raw_output)
    firsts: dict[int, Case] = {}
    for case in differing:
        firsts.setdefault(case.number, case)
    return list(firsts.values())[:_TRACES] or list(pairs)[:1]


def _trace(slots: list[Slot], described: list[Description], case: Case) -> Divergence:
    def trace(slot: Slot) -> Trace:
        own = described[slots.index(slot)]
        most = min(own.contract["generation"]["max_tokens"], own.limit("max_logit_steps"))
        return slot.trace(case.question, case.options | {"max_tokens": most})

    found = find_divergence(case.question.id, case.mode.name, *on_each(slots, trace))
    return dataclasses.replace(found, question=case.question.question)
