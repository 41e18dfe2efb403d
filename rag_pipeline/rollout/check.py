"""Holds one live server to its bundle and its index."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from build_engines.store.ids import split_id
from rag_evaluation.questions import Question
from rag_pipeline.rollout import matrix
from rag_pipeline.rollout.description import Description, ReportedComponent
from rag_pipeline.rollout.divergence import Token, first_fork
from rag_pipeline.rollout.matrix import DEFAULTS, Case
from rag_pipeline.rollout.running import Progress, Replies, SlotFailures, ask_all, no_progress
from rag_pipeline.rollout.slot import Slot, SlotError

FORMAT_VERSION = 1

# Hot sampling loses some answers by nature. A mode that loses this much more than the defaults is broken.
_MOST_EXTRACTION_LOST = 0.5
_SHORTEST_PREFIX = 4  # of an id

Grade = Literal["ok", "warning", "failed", "unknown"]


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    outcome: Grade
    detail: str


@dataclass(slots=True)
class CheckReport:
    url: str
    bundle_id: str | None = None
    index_id: str | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        outcomes = {finding.outcome for finding in self.findings}
        return 1 if "failed" in outcomes else 3 if "unknown" in outcomes or not outcomes else 0

    @property
    def verdict(self) -> str:
        return {0: "passed", 1: "failed", 3: "unknown"}[self.exit_status]

    def to_json(self) -> str:
        head = {"format_version": FORMAT_VERSION, "verdict": self.verdict, "exit_status": self.exit_status}
        return json.dumps(head | dataclasses.asdict(self), indent=2)


def check(
    slot: Slot,
    *,
    wanted_id: str | None = None,
    quick: bool = False,
    min_extracted: float | None = None,
    progress: Progress = no_progress,
) -> CheckReport:
    report = CheckReport(slot.url)
    try:
        described = slot.probe()
        report.bundle_id, report.index_id = described.manifest.bundle_id, described.index_id
        report.findings += _standing(described, wanted_id)
        if not quick:
            report.findings.append(_tokenizer(slot, described))
            report.findings += _answers(slot, described, min_extracted, progress)
            if described.index:
                report.findings.append(_search(slot, described))
    except (SlotError, SlotFailures) as failure:
        error = failure.errors[0] if isinstance(failure, SlotFailures) else failure
        report.findings.append(
            Finding("server", "unknown" if error.exit_status == 3 else "failed", str(error))
        )
    return report


def _standing(described: Description, wanted_id: str | None) -> Iterator[Finding]:
    yield Finding("models", "ok", "Every model's process answers.")
    wanted_bundle, wanted_index = (None, None) if wanted_id is None else split_id(wanted_id)
    yield _identity("bundle", described.manifest.bundle_id, wanted_bundle)
    if described.index or wanted_index is not None:
        yield _identity("index", described.index_id, wanted_index)
    for component in described.components.values():
        yield _at_load(component, described)


def _identity(subject: str, served: str | None, wanted: str | None) -> Finding:
    if served and (wanted is None or (served.startswith(wanted) and len(wanted) >= _SHORTEST_PREFIX)):
        return Finding(subject, "ok", served)
    if served and wanted and served.startswith(wanted):
        fault = f"but {wanted} is too short to tell; give {_SHORTEST_PREFIX} digits or more"
    else:
        fault = f"not {wanted or 'an empty id'}"
    return Finding(subject, "failed", f"It serves {served or 'none'}, {fault}.")


def _at_load(component: ReportedComponent, described: Description) -> Finding:
    subject, runtime = component.golden_name, described.runtime
    if component.loaded_digest == component.recorded_digest:
        return Finding(subject, "ok", "At load, the engines gave the recorded bits.")
    # A server reports only its target's platform, and a component may run on the CPU beside it.
    is_as_recorded = runtime.platform == described.golden.platform == component.golden_platform
    if runtime.golden_warning and not is_as_recorded:
        return Finding(subject, "warning", runtime.golden_warning)
    return Finding(subject, "failed", "The engines gave other bits on the recorded platform.")


def _tokenizer(slot: Slot, described: Description) -> Finding:
    golden = described.golden
    is_same_release = golden.product_version == described.runtime.product_version
    # A bare text is the whole prompt only where there is no index for it to search.
    bare = [] if described.index else golden.probes
    expected = [(Question(repr(probe.text), probe.text), probe.ids) for probe in bare if probe.ids]
    # Another release may choose passages better, so its prompts stand in only where nothing else can.
    fault: Grade = "failed" if is_same_release or expected else "warning"
    if is_same_release or not expected:
        prompts = zip(described.golden_questions(), golden.answers, strict=True)
        expected += [(question, answer.input_ids[:-1]) for question, answer in prompts]
    compared, room = 0, described.limit("max_input_tokens") - 1  # less the end token
    for question, recorded in expected:
        # A text that the contract declines as unreadable never reaches the model, and has no ids.
        if read := slot.trace(question, {"max_tokens": 1}).prompt:
            compared += 1
            wanted = [Token(token_id, None) for token_id in recorded[:room]]
            if fork := first_fork(read[:-1], wanted):
                return Finding(
                    "tokenizer",
                    fault,
                    f"Token {fork.position} of {question.id} is {fork.blue or 'missing'}, "
                    f"but the bundle records {fork.green or 'none'}.",
                )
    if not compared:
        return Finding("tokenizer", "unknown", "The server gave no ids for any recorded text.")
    return Finding("tokenizer", "ok", f"{compared} texts gave the recorded ids.")


def _answers(
    slot: Slot, described: Description, min_extracted: float | None, progress: Progress
) -> Iterator[Finding]:
    questions = described.golden_questions()
    if not questions:
        yield Finding("golden answers", "unknown", "The bundle records none; build it again.")
        return
    cases = matrix.cases(questions, described.limit("max_beam_width"), matrix.DEFAULT_SAMPLE)
    with progress("Asking the golden questions", len(cases)) as advance:
        (replies,) = ask_all([slot], cases, 4, advance)
    groups = matrix.by_mode(cases)
    yield _golden_answers(described, groups[DEFAULTS], replies)
    if min_extracted is None:
        recorded = matrix.extracted_share([(item.status, item.method) for item in described.golden.answers])
        min_extracted = recorded - _MOST_EXTRACTION_LOST
    for group in groups.values():
        yield _mode(group, replies, min_extracted)


def _golden_answers(described: Description, cases: Sequence[Case], replies: Replies) -> Finding:
    golden, runtime = described.golden, described.runtime
    changed, other_bits = [], 0
    for case, recorded in zip(cases, golden.answers, strict=True):
        answer = replies[case].answer
        if answer.bundle_id != described.manifest.bundle_id:
            return Finding("golden answers", "failed", f"Bundle {answer.bundle_id} answers at this URL too.")
        other_bits += answer.logits_digest != recorded.logits_digest
        if (answer.text_output, answer.status) != (recorded.text_output, recorded.status):
            changed.append(
                f"{case.question.id} ({recorded.question!r}) gave {answer.text_output!r} ({answer.status}), "
                f"not {recorded.text_output!r} ({recorded.status})."
            )
    if not changed and not other_bits:
        return Finding("golden answers", "ok", f"All {len(cases)} have the recorded text and logits.")
    told = [f"Of {len(cases)}, {len(changed)} changed and {other_bits} have other logits.", *changed]
    if golden.product_version != runtime.product_version:
        told.append(f"Release {golden.product_version} recorded them, and this is {runtime.product_version}.")
    elif golden.platform != runtime.platform:
        told.append("Another platform recorded them.")
    else:
        told.append(
            "This release and platform recorded them, so something else alters requests or replies. "
            "Pull the bundle again, reinstall, and check the server with no proxy in between."
        )
        return Finding("golden answers", "failed", " ".join(told))
    if changed:
        told.append(
            "To keep these answers, serve the bundle where and with what it was built. To accept new ones, "
            "run `rag-pipeline build --force` here, and judge the result with `rag-pipeline compare`."
        )
    return Finding("golden answers", "failed" if changed else "warning", " ".join(told))


def _search(slot: Slot, described: Description) -> Finding:
    """Questions with no context reach the described index through both ensembles."""
    questions = described.index_questions()
    for number, question in enumerate(questions):
        whole, streamed = (
            slot.ask(Case(number, mode, question)).answer for mode in (DEFAULTS, DEFAULTS.streamed())
        )
        for answer in (whole, streamed):
            if answer.index_id is None:
                fault = "Its replies do not say where an answer is from. Pull or index the repository again."
                return Finding("search", "failed", fault)
            if answer.index_id != described.index_id:
                other = f"Index {answer.index_id}" if answer.index_id else "A server with no index"
                return Finding("search", "failed", f"{other} answers at this URL too.")
        if whole != streamed:
            return Finding("search", "failed", f"{question.question!r} gets another reply when streamed.")
    return Finding("search", "ok", f"{len(questions)} questions with no context searched this index.")


def _mode(cases: Sequence[Case], replies: Replies, least: float) -> Finding:
    name = cases[0].mode.name
    if odd := [case for case in cases if replies[case].answer != replies[case.unstreamed].answer]:
        return Finding(
            name, "failed", f"{len(odd)} of {len(cases)} streams differ from the unstreamed answer."
        )
    answers = [replies[case].answer for case in cases]
    share = matrix.extracted_share([(answer.status, answer.method) for answer in answers])
    detail = f"{share:.0%} of {len(cases)} answers extracted"
    if share < least:
        return Finding(name, "failed", f"{detail}, below the least of {least:.0%}.")
    return Finding(name, "ok", f"{detail}.")
