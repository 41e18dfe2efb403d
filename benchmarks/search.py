"""Each engine's best settings, alone and under load, found on questions that the race does not use."""

import random
import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.contenders import Contender, Subject
from benchmarks.engines import Engine, Entrant, entrants_of
from benchmarks.workload import Row, Run, note


@dataclass(frozen=True, slots=True)
class Entry:
    entrant: Entrant
    load: int | None  # None is one request at a time

    @property
    def in_flight(self) -> int:
        return self.load * (self.entrant.setting.workers if self.entrant.setting else 1) if self.load else 1

    def __str__(self) -> str:
        if setting := self.entrant.setting:
            return f"{setting}, batches of {self.load}" if self.load else str(setting)
        return f"{self.load} clients" if self.load else "1 client"


def sample(rows: Sequence[Row], one_in: int = 1) -> list[Row]:
    """Of rows that are sorted by size: some of every size, in no order."""
    some = rows[one_in // 2 :: one_in] or rows
    return random.Random(0).sample(list(some), len(some))


def warmed(contender: Contender, rows: Sequence[Row]) -> Contender:
    """On the largest rows, so that each worker has its buffers."""
    contender.run(rows[-2:], 1)
    return contender


def search(subject: Subject, engine: Engine, rows: Sequence[Row]) -> dict[Entry, Run]:
    runs: dict[Entry, Run] = {}

    def measure(entrant: Entrant, loads: Sequence[int | None]) -> None:
        for entry in (Entry(entrant, load) for load in loads):
            if entry.in_flight <= len(rows) or entry.load == engine.loads[0]:
                runs[entry] = contenders[entrant].run(sample(rows, 1 if entry.load else 3), entry.load)
                note(f"  {engine.name}, {entry}: {runs[entry].throughput:.1f} requests/s")

    with ExitStack() as stack:
        contenders = {
            entrant: warmed(stack.enter_context(subject.start(entrant)), rows)
            for entrant in entrants_of([engine])
        }
        for entrant in contenders:
            measure(entrant, (None, *engine.loads))
        measure(ranked(runs, engine, busy=True)[0].entrant, engine.further_loads)
    return runs


def ranked(runs: Mapping[Entry, Run], engine: Engine, busy: bool) -> list[Entry]:
    entries = [entry for entry in runs if entry.entrant.engine is engine and bool(entry.load) == busy]
    if busy:
        return sorted(entries, key=lambda entry: -runs[entry].throughput)
    return sorted(entries, key=lambda entry: statistics.median(runs[entry].latencies))
