"""The engines under test, running, behind one interface."""

import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

import psutil

from benchmarks import http_load
from benchmarks.engines import OURS, Entrant
from benchmarks.peers.interface import Setting, Setup
from benchmarks.served import Served
from benchmarks.workload import NO_SHEDDING, RESULTS, Row, Run, note
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import PipelineError

_WORKER = (sys.executable, "-m", "benchmarks.peers.worker")


class Contender(Protocol):
    start_seconds: float  # from the start of its process until it would take a request

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        """One request at a time without `load`; with it, that many clients, or a peer's batch size."""

    def megabytes(self) -> float: ...


class Subject:
    """One model and contract, in each entrant's own format. What is built or converted is kept."""

    def __init__(self, repository: Path, release: Path, released_repository: Path | None) -> None:
        """`release` is the last release's command, and `released_repository` what that built."""
        self.repository, self.bundle = repository, open_bundle(repository / BUNDLE_PATH)
        self.model = self.bundle.manifest.source.model
        self._release, self._released_repository = release, released_repository

    def prepare(self, entrants: Sequence[Entrant]) -> None:
        for entrant in entrants:
            if entrant.setting:
                self._setup(entrant.setting)

    def start(self, entrant: Entrant) -> AbstractContextManager[Contender]:
        if entrant.setting:
            return _peer(self._setup(entrant.setting), self)
        if entrant.engine is OURS:
            return _server(self.repository)
        assert self._released_repository
        return _server(self._released_repository, self._release)

    def _setup(self, setting: Setting) -> Setup:
        contract, shape = self.bundle.contract, self.bundle.manifest.shape
        reranker = contract.reading.reranker
        return Setup(
            setting,
            _converted(setting.module, self.model),
            contract.limits.max_input_tokens,
            contract.generation.max_tokens,
            shape.start_token_id,
            shape.end_token_id,
            next(iter(self.bundle.tokenizer.encode(contract.confidence.refusal)), None),
            _converted("reranker", reranker) if reranker else None,
        )


def _converted(module: str, model: str) -> Path:
    folder = RESULTS / Path(model).name / module
    if not folder.exists():
        note(f"Converting {model} for {module}")
        (partial := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        if subprocess.run([*_WORKER, module, model, partial], stdout=sys.stderr).returncode:
            raise PipelineError(f"{model} did not convert for {module}. Has benchmarks/peers/install.sh run?")
        partial.rename(folder)
    return folder


class _Server:
    def __init__(self, served: Served) -> None:
        self._served, self.start_seconds = served, served.start_seconds

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        return http_load.send(self._served, http_load.bodies_of(rows), load or 1)

    def megabytes(self) -> float:
        return http_load.pss_megabytes(self._served.processes())


@contextmanager
def _server(repository: Path, command: Path | None = None) -> Iterator[Contender]:
    with Served(repository, command=command, env=NO_SHEDDING) as served:
        yield _Server(served)


class _Peer:
    def __init__(self, process: subprocess.Popen[bytes], setup: Setup, subject: Subject) -> None:
        self._process, self._setting, self._tokenizer = process, setup.setting, subject.bundle.tokenizer
        start = time.perf_counter()
        self._call(setup)
        self.start_seconds = time.perf_counter() - start

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        """Timed inside the peer's process."""
        groups = [rows] if load else [[row] for row in rows]
        calls = [
            ([row.prompt_ids for row in some], [row.pairs for row in some], load or 1) for some in groups
        ]
        replies = self._call(calls)
        seconds = [taken for taken, _ in replies]
        answers = [self._tokenizer.decode(ids) for _, tokens in replies for ids in tokens]
        return Run(sum(seconds), [] if load else seconds, answers)

    def megabytes(self) -> float:
        return http_load.pss_megabytes([psutil.Process(self._process.pid)])

    def _call(self, message: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise PipelineError(
                f"{self._setting.module} ({self._setting}) failed, as it says above."
            ) from None


@contextmanager
def _peer(setup: Setup, subject: Subject) -> Iterator[Contender]:
    with subprocess.Popen(_WORKER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield _Peer(process, setup, subject)
