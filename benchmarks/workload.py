"""What every benchmark of the server shares: its repository, its questions and the records of a run."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from evaluation.questions import Question
from generator.bundle.loading import Bundle
from generator.errors import BadInputError, PipelineError
from generator.reading.prompt import PromptBuilder

RESULTS = Path(__file__).parent / "results"
NO_SHEDDING = {"RAG_PIPELINE_MAX_QUEUE_SECONDS": "300"}  # on a slow machine, 64 clients wait past the default

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Row:
    question: Question
    prompt_ids: list[int]  # exactly what the server gives its encoder


@dataclass(frozen=True, slots=True)
class Run:
    seconds: float
    latencies: list[float]  # for each row; empty where all rows were handed over at once
    answers: list[str]

    @property
    def throughput(self) -> float:
        return len(self.answers) / self.seconds


def built_repository(model: str) -> Path:
    """The default INT8 build of `model`. It is kept, and built again only when its inputs change."""
    out = RESULTS / Path(model).name / "repository"
    command = [
        str(Path(sys.executable).with_name("rag-pipeline")),
        "build",
        "--model",
        model,
        "--out",
        str(out),
    ]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        raise PipelineError(f"{model} did not build; the reason is above.")
    return out


def rows_of(questions: Sequence[Question], bundle: Bundle) -> list[Row]:
    builder = PromptBuilder(bundle.tokenizer, bundle.contract)
    rows = [Row(row, builder.build(row.question, row.context).ids.tolist()) for row in questions]
    return [row for row in rows if row.prompt_ids]


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """`count` items, evenly spaced, so that every part of a sorted file takes part."""
    if len(items) < count:
        raise BadInputError(
            f"The file has {len(items)} usable questions and the run needs {count}; lower --rows."
        )
    return [items[index * len(items) // count] for index in range(count)]


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return f"{facts.get('model name', 'CPU')} (family {facts.get('cpu family')}, model {facts.get('model')})"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
