"""What `compare` found. Its fields are the keys of the JSON, so they are only ever added to."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Literal, get_args

from rag_evaluation.paired import PairedDifference
from rag_pipeline.rollout.causes import CAUSES, Fact, causes_of
from rag_pipeline.rollout.divergence import Divergence
from rag_pipeline.rollout.documents import ChangedFile
from rag_pipeline.rollout.matrix import DEFAULTS

FORMAT_VERSION = 1

Verdict = Literal["same", "accepted", "drift", "worse", "broken", "unknown"]
Change = Literal["worse", "better", "tie"]


def is_withheld(method: str) -> bool:
    return method.endswith("low_confidence")


@dataclass(slots=True)
class SlotResult:
    url: str
    bundle_id: str | None = None
    error: str | None = None
    f1: float | None = None  # out of 100, over the labelled questions, as served
    exact_match: float | None = None
    seconds_alone: list[float] = field(default_factory=list)  # of the questions asked with the defaults
    seconds_under_load: list[float] = field(default_factory=list)
    model: str | None = None
    index_id: str | None = None
    right: float | None = None  # out of 100, like `f1`
    withheld: int | None = None  # by min_confidence, of the questions asked with the defaults
    lacks: list[str] = field(default_factory=list)  # inputs and outputs of this release that it does not have


@dataclass(frozen=True, slots=True)
class ModeResult:
    mode: str
    questions: int
    same_answers: int
    same_bits: int  # every output but the ids is equal, the digest of the logits included
    blue_extracted: float
    green_extracted: float


@dataclass(frozen=True, slots=True)
class Said:
    text_output: str
    status: str
    method: str = ""
    confidence: float | None = None  # None, here and below, from a server that lacks the output
    f1: float | None = None  # out of 100; None where the question is unlabelled
    right: bool | None = None
    withheld: str | None = None  # what the model wrote, where min_confidence held it back
    threshold: float | None = None
    calibrated: bool | None = None
    quote: str | None = None
    document: str | None = None
    location: str | None = None


@dataclass(frozen=True, slots=True)
class ChangedAnswer:
    id: str | int
    mode: str
    question: str
    blue: Said
    green: Said
    answers: tuple[str, ...] | None
    change: Change | None = None  # by which of the two is right
    files: list[str] = field(default_factory=list)  # the changed files behind it


@dataclass(frozen=True, slots=True)
class Inconsistency:
    """A slot that disagrees with itself."""

    slot: str
    id: str | int
    mode: str
    problem: str
    changes_answer: bool
    question: str = ""


@dataclass(slots=True)
class Comparison:
    blue: SlotResult
    green: SlotResult
    min_agreement: float | None
    # Until something better is shown, the result is a failure.
    verdict: Verdict = "unknown"
    exit_status: int = 3
    paragraphs: list[str] = field(default_factory=list)  # the JSON has them joined, as `summary`
    agreement: float | None = None  # the share of questions with the same answer and status, by the defaults
    facts: list[Fact] = field(default_factory=list)
    modes: list[ModeResult] = field(default_factory=list)
    changed_answers: list[ChangedAnswer] = field(default_factory=list)
    inconsistencies: list[Inconsistency] = field(default_factory=list)
    traces: list[Divergence] = field(default_factory=list)
    max_f1_loss: float | None = None  # --max-loss
    quality: PairedDifference | None = None  # over the labelled questions, asked with the defaults
    differing_outputs: dict[str, int] = field(default_factory=dict)  # in how many cases each differs
    changed_files: list[ChangedFile] = field(default_factory=list)
    searches: int = 0  # how many of the questions that are judged have no context, and so search an index

    @property
    def summary(self) -> str:
        return " ".join(self.paragraphs)

    @property
    def is_upgrade(self) -> bool:
        """Whether green is meant to differ, so that its answers are judged and not its bits."""
        return self.min_agreement is not None or self.max_f1_loss is not None

    @property
    def listed_changes(self) -> list[ChangedAnswer]:
        """For a person to read. Where quality is judged, these are the answers judged, the losses first."""
        if self.max_f1_loss is None:  # a change that several modes share is told once
            distinct: dict[object, ChangedAnswer] = {}
            for item in self.changed_answers:
                sides = ((said.text_output, said.status) for said in (item.blue, item.green))
                distinct.setdefault((item.id, item.question, *sides), item)
            return list(distinct.values())
        order = [*get_args(Change), None]
        judged = (item for item in self.changed_answers if item.mode == DEFAULTS.name)
        return sorted(judged, key=lambda item: order.index(item.change))

    @property
    def causes(self) -> list[str]:
        return causes_of(self.facts)

    @property
    def advice(self) -> str:
        """What to do about a drift with known causes."""
        if self.verdict != "drift" or not self.causes:
            return ""
        remedies = " ".join(CAUSES[cause] for cause in self.causes)
        if self.is_upgrade:
            return f"To keep blue's answers: {remedies}"
        return (
            f"If that is a mistake: {remedies} "
            "If it is an upgrade, judge it with --max-loss or --min-agreement."
        )

    @property
    def slots(self) -> dict[str, SlotResult]:
        return {"blue": self.blue, "green": self.green}

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        del fields["paragraphs"]
        first = {"verdict": self.verdict, "summary": self.summary, "causes": self.causes}
        return json.dumps({"format_version": FORMAT_VERSION} | first | fields, indent=2)
