"""What every benchmark of the server shares: its repository, its questions and the records of a run."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from benchmarks.peers.interface import Pair
from rag_evaluation.questions import Question
from rag_generator.bundle.loading import BUNDLE_PATH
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
    prompt_ids: list[int]  # what a server first gives its encoder
    pairs: list[Pair]  # and its reranker


@dataclass(frozen=True, slots=True)
class Run:
    seconds: float
    latencies: list[float]  # for each row; empty where all rows were handed over at once
    answers: list[str]

    @property
    def throughput(self) -> float:
        return len(self.answers) / self.seconds


def built_repository(model: str, contract: str = "direct", release: Path | None = None) -> Path:
    """The INT8 build of `model`, by our command or a release's. It is built again when its inputs change."""
    out = RESULTS / Path(model).name / (Path(contract).stem + ("-released" if release else ""))
    program = release or Path(sys.executable).with_name("rag-pipeline")
    command = [program, "build", "--model", model, "--out", out]
    if subprocess.run([*command, "--contract", contract], stdout=subprocess.DEVNULL).returncode:
        raise PipelineError(f"{model} did not build; the reason is above.")
    return out


def rows_of(questions: Sequence[Question], repository: Path, count: int) -> list[Row]:
    """`count` rows, from the shortest to the longest, each with the work that `repository` does for it."""
    sizes = {row: len(row.question) + sum(map(len, row.context or ())) for row in questions}
    chosen = spread(sorted(sizes, key=sizes.__getitem__), count)
    with closing(StoredService(repository / BUNDLE_PATH, Settings())) as service:
        return [row for question in chosen if (row := _watched(service, question))]


def _watched(service: StoredService, question: Question) -> Row | None:
    """None where the model is never asked."""
    with ExitStack() as stack:
        encode, score = (
            part and stack.enter_context(patch.object(part, name, wraps=getattr(part, name)))
            for part, name in ((service.engine, "encode"), (service.reranker, "score"))
        )
        list(service.run([Request(question.question, question.context)]))
    pairs = [pair for call in score.call_args_list for pair in call.args[0]] if score else []
    plain = [(pair.token_ids.tolist(), pair.question_length) for pair in pairs]
    return Row(question, encode.call_args_list[0].args[0][0].tolist(), plain) if encode.called else None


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
