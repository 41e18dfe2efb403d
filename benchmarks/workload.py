"""What every benchmark of the server shares: its repository, its questions and the records of a run."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.peers.interface import Pair
from rag_evaluation.questions import Question
from rag_generator.bundle.loading import Bundle
from rag_generator.errors import BadInputError, PipelineError
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

RESULTS = Path(__file__).parent / "results"
NO_SHEDDING = {"RAG_PIPELINE_MAX_QUEUE_SECONDS": "300"}  # on a slow machine, 64 clients wait past the default

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Row:
    question: Question
    prompt_ids: list[int]  # exactly what the server gives its encoder
    pairs: list[Pair]  # and its reranker


@dataclass(frozen=True, slots=True)
class Run:
    seconds: float
    latencies: list[float]  # for each row; empty where all rows were handed over at once
    answers: list[str]

    @property
    def throughput(self) -> float:
        return len(self.answers) / self.seconds


def built_repository(model: str, contract: str = "direct") -> Path:
    """The INT8 build of `model`. It is kept, and built again only when its inputs change."""
    out = RESULTS / Path(model).name / Path(contract).stem
    command = [Path(sys.executable).with_name("rag-pipeline"), "build", "--model", model, "--out", out]
    if subprocess.run([*command, "--contract", contract], stdout=subprocess.DEVNULL).returncode:
        raise PipelineError(f"{model} did not build; the reason is above.")
    return out


def rows_of(questions: Sequence[Question], bundle: Bundle, count: int) -> list[Row]:
    """`count` rows, from the one with the least work to the one with the most."""
    sizes = {row: len(row.question) + sum(map(len, row.context or ())) for row in questions}
    rows = []
    with closing(StoredService(bundle.folder, Settings())) as service:
        scored: list[Pair] = []
        if reranker := service.reranker:
            score = reranker.score

            def noting(pairs):
                scored.extend((pair.token_ids.tolist(), pair.question_length) for pair in pairs)
                return score(pairs)

            reranker.score = noting
        for row in spread(sorted(sizes, key=sizes.__getitem__), count):
            (job,) = service.run([Request(row.question, row.context)])
            if len(job.attempt.input_ids):
                rows.append(Row(row, job.attempt.input_ids.tolist(), list(scored)))
            scored.clear()
    return rows


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """`count` items, evenly spaced, so that every part of a sorted file takes part."""
    if len(items) < count:
        raise BadInputError(
            f"The file has {len(items)} usable questions and the run needs {count}; lower --rows."
        )
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return f"{facts.get('model name', 'CPU')} (family {facts.get('cpu family')}, model {facts.get('model')})"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
