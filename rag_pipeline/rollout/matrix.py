"""The ways in which each question is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rag_evaluation.questions import Question
from rag_generator.request import Answer
from rag_pipeline.triton.counting import is_failure

DEFAULT_SAMPLE = 8
_TEMPERATURES = (0.3, 0.7, 1.0)
_BEAM_WIDTHS = (2, 4)


@dataclass(frozen=True, slots=True)
class Mode:
    name: str
    options: Mapping[str, float] = field(default_factory=dict, compare=False)
    stream_of: "Mode | None" = None  # the mode whose answers this one must give, in pieces

    def streamed(self) -> "Mode":
        return Mode(f"{self.name}, streamed", self.options, self)


DEFAULTS = Mode("defaults")  # no options, so that each contract's own values apply


@dataclass(frozen=True, slots=True)
class Case:
    number: int  # the question's place in the list, as ids may repeat
    mode: Mode
    question: Question = field(compare=False)

    @property
    def options(self) -> dict[str, float]:
        return {**self.mode.options, "seed": self.number} if self.mode.options else {}

    @property
    def unstreamed(self) -> "Case":
        return Case(self.number, self.mode.stream_of or self.mode, self.question)


def modes(max_beam_width: int) -> list[Mode]:
    # Each names both options: a contract's default beams would clash with sampling, and the reverse.
    sampled = [Mode(f"temperature {t}", {"temperature": t, "beam_width": 1}) for t in _TEMPERATURES]
    beams = [
        Mode(f"{n} beams", {"temperature": 0, "beam_width": n}) for n in _BEAM_WIDTHS if n <= max_beam_width
    ]
    return [DEFAULTS, *sampled, *beams, *(mode.streamed() for mode in (DEFAULTS, sampled[1], *beams[:1]))]


def cases(questions: Sequence[Question], max_beam_width: int, sample: int) -> list[Case]:
    """Every question with the defaults, and `sample` of them, evenly spaced, in each other mode."""
    count = min(sample, len(questions))
    spaced = [index * len(questions) // count for index in range(count)]
    return [
        Case(number, mode, questions[number])
        for mode in modes(max_beam_width)
        for number in (range(len(questions)) if mode == DEFAULTS else spaced)
    ]


def by_mode(planned: Sequence[Case]) -> dict[Mode, list[Case]]:
    groups: dict[Mode, list[Case]] = {}
    for case in planned:
        groups.setdefault(case.mode, []).append(case)
    return groups


def same_answer(one: Answer, other: Answer) -> bool:
    return (one.text_output, one.status) == (other.text_output, other.status)


def extracted_share(outcomes: Sequence[tuple[str, str]]) -> float:
    """Of (status, method) pairs, by the rule of the metrics: a rightly withheld answer counts neither way."""
    found = sum(status == "ok" for status, _ in outcomes)
    failed = sum(is_failure(status, method) for status, method in outcomes)
    return found / (found + failed) if failed else 1.0
