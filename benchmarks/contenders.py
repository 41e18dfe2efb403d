"""The engines under test, behind one interface."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from benchmarks import http_load, peers
from benchmarks.workload import NO_SHEDDING, Row, Run
from generator.bundle.loading import Bundle
from rag_pipeline.launcher import Server

OURS = "rag-pipeline"
_WARM_UP_ROWS = 3


class Contender(Protocol):
    engine: str
    setting: str
    start_seconds: float

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        """One request at a time without `load`; with it, that many clients, or a peer's batch size."""

    def in_flight(self, load: int) -> int: ...

    def megabytes(self) -> float: ...


class Ours:
    engine = OURS

    def __init__(self, repository: Path, threads: int, stack: ExitStack) -> None:
        self.setting = f"{threads} thread(s)"
        start = time.perf_counter()
        self._server = stack.enter_context(Server(repository, threads=threads, env=NO_SHEDDING))
        self.start_seconds = time.perf_counter() - start

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        return http_load.send(self._server, http_load.bodies_of(rows), load or 1)

    def in_flight(self, load: int) -> int:
        return load

    def megabytes(self) -> float:
        return http_load.pss_megabytes(self._server.process.family())


class Theirs:
    def __init__(
        self, setting: peers.Setting, model: str, converted: Path, bundle: Bundle, stack: ExitStack
    ) -> None:
        self.engine, self.setting = setting.engine, str(setting)
        peer = peers.Peer(setting, model, converted, bundle.contract.generation.max_tokens)
        self._peer = stack.enter_context(closing(peer))
        self._workers, self._tokenizer = setting.workers, bundle.tokenizer
        self.start_seconds = peer.start_seconds

    def run(self, rows: Sequence[Row], load: int | None) -> Run:
        seconds, latencies, tokens = self._peer.run([row.prompt_ids for row in rows], load)
        return Run(seconds, latencies, [self._tokenizer.decode(ids) for ids in tokens])

    def in_flight(self, load: int) -> int:
        return load * self._workers

    def megabytes(self) -> float:
        return http_load.pss_megabytes([self._peer.process])


def warm_up(contender: Contender, rows: Sequence[Row]) -> None:
    for load in (None, 1):
        contender.run(rows[:_WARM_UP_ROWS], load)
