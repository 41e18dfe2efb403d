"""One model's comparison: find each engine's best settings, then run those in turns on other questions."""

import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import limit, peers
from benchmarks.contenders import OURS, Contender, Ours, Theirs, warm_up
from benchmarks.workload import Row, Run, built_repository, note, rows_of, spread
from evaluation.questions import Question
from evaluation.scoring import token_f1
from generator.bundle.loading import BUNDLE_PATH, open_bundle
from generator.engines.kernels.isa import supported_instruction_sets
from generator.engines.onnx.files import open_engine_files

CLIENTS = (1, 2, 4, 8, 16, 32, 64)
_FIRST_BATCHES, _FURTHER_BATCHES = (1, 4, 16), (2, 8, 32)
_FINALISTS = 2  # so that noise in the search does not cost an engine its best setting
_TRANSFORMERS_SHARE = 4  # it is slow, so it answers one question in this many

Entry = tuple[Contender, int | None]  # and its load


@dataclass(frozen=True, slots=True)
class Point:
    in_flight: int
    throughput: float
    latency_ms: float  # our measured median; for a peer's batches, in_flight / throughput


@dataclass(frozen=True, slots=True)
class Standing:
    lone_setting: str
    p50_ms: float
    p95_ms: float
    p50_ms_by_round: list[float]
    busy_setting: str
    throughput: float
    throughput_by_round: list[float]
    megabytes: float
    start_seconds: float
    f1: float | None
    changed_by_batching: int
    questions: int
    curve: list[Point]


@dataclass(frozen=True, slots=True)
class Race:
    model: str
    standings: dict[str, Standing]
    input_tokens: float
    output_tokens: float
    peak_multiply_adds: float  # a second
    limit: float  # requests a second


def race(model: str, questions: Sequence[Question], rows_a_round: int, rounds: int) -> Race:
    repository, cores = built_repository(model), len(os.sched_getaffinity(0))
    bundle, converted = open_bundle(repository / BUNDLE_PATH), repository.with_name("ctranslate2")
    peers.convert(model, converted)
    chosen = spread(rows_of(questions, bundle), rows_a_round * (rounds + 1))
    practice, *heats = (chosen[start :: rounds + 1] for start in range(rounds + 1))
    with ExitStack() as stack:
        contenders: list[Contender] = [Ours(repository, cores, stack)]
        contenders += [Theirs(setting, model, converted, bundle, stack) for setting in _settings(cores)]
        for contender in contenders:
            warm_up(contender, practice)
        search = _search(contenders, practice)
        runs = _take_turns(_finalists(search), heats)
        standings = {
            engine: _standing(engine, runs, heats, search)
            for engine in dict.fromkeys(contender.engine for contender in contenders)
        }
    answers = [answer for run in runs[contenders[0], None] for answer in run.answers]
    input_tokens = statistics.mean(len(row.prompt_ids) for heat in heats for row in heat)
    output_tokens = statistics.mean(len(bundle.tokenizer.encode(answer)) + 1 for answer in answers)
    peak = limit.peak_rate(cores)
    work = limit.multiply_adds(open_engine_files(Path(bundle.folder)), input_tokens, output_tokens)
    return Race(model, standings, input_tokens, output_tokens, peak, peak / work)


def _settings(cores: int) -> list[peers.Setting]:
    has_avx512 = any(isa.name == "avx512" for isa in supported_instruction_sets())
    splits = [(cores // threads, threads) for threads in range(1, cores + 1) if cores % threads == 0]
    return [
        *(
            peers.Setting("CTranslate2", workers, threads, isa)
            for workers, threads in splits
            for isa in ("", "AVX512")[: 1 + has_avx512]
        ),
        peers.Setting("Transformers", 1, cores),
    ]


def _share(contender: Contender, rows: Sequence[Row]) -> Sequence[Row]:
    return rows[::_TRANSFORMERS_SHARE] if contender.engine == "Transformers" else rows


def _search(contenders: Sequence[Contender], rows: Sequence[Row]) -> dict[Entry, Run]:
    runs: dict[Entry, Run] = {}

    def measure(contender: Contender, load: int | None) -> None:
        sample = _share(contender, rows if load else rows[::3])
        runs[contender, load] = run = contender.run(sample, load)
        note(f"  {contender.engine}, {_describe((contender, load))}: {run.throughput:.1f} requests/s")

    for contender in contenders:
        loads = {OURS: CLIENTS, "CTranslate2": _FIRST_BATCHES, "Transformers": (8,)}[contender.engine]
        for load in (None, *loads):
            measure(contender, load)
    leader, _ = _ranked(runs, "CTranslate2", busy=True)[0]
    for load in _FURTHER_BATCHES:
        measure(leader, load)
    return runs


def _ranked(runs: dict[Entry, Run], engine: str, busy: bool) -> list[Entry]:
    entries = [entry for entry in runs if entry[0].engine == engine and bool(entry[1]) == busy]
    if busy:
        return sorted(entries, key=lambda entry: -runs[entry].throughput)
    return sorted(entries, key=lambda entry: statistics.median(runs[entry].latencies))


def _finalists(search: dict[Entry, Run]) -> list[Entry]:
    engines = dict.fromkeys(contender.engine for contender, _ in search)
    return [
        entry
        for busy in (False, True)
        for engine in engines
        for entry in _ranked(search, engine, busy)[:_FINALISTS]
    ]


def _take_turns(entries: list[Entry], heats: Sequence[Sequence[Row]]) -> dict[Entry, list[Run]]:
    runs: dict[Entry, list[Run]] = defaultdict(list)
    for number, heat in enumerate(heats):
        note(f"  round {number + 1} of {len(heats)}")
        for contender, load in reversed(entries) if number % 2 else entries:
            runs[contender, load].append(contender.run(_share(contender, heat), load))
    return runs


def _standing(
    engine: str, runs: dict[Entry, list[Run]], heats: Sequence[Sequence[Row]], search: dict[Entry, Run]
) -> Standing:
    pooled = {entry: _pool(parts) for entry, parts in runs.items()}
    lone, busy = (_ranked(pooled, engine, busy)[0] for busy in (False, True))
    rows = [row for heat in heats for row in _share(lone[0], heat)]
    answers = pooled[lone].answers
    scores = [
        token_f1(text, row.question.answers)
        for text, row in zip(answers, rows, strict=True)
        if row.question.answers
    ]
    p50, p95 = np.percentile(pooled[lone].latencies, [50, 95]) * 1000
    return Standing(
        lone_setting=_describe(lone),
        p50_ms=p50,
        p95_ms=p95,
        p50_ms_by_round=[1000 * statistics.median(run.latencies) for run in runs[lone]],
        busy_setting=_describe(busy),
        throughput=pooled[busy].throughput,
        throughput_by_round=[run.throughput for run in runs[busy]],
        megabytes=busy[0].megabytes(),
        start_seconds=busy[0].start_seconds,
        f1=100 * statistics.mean(scores) if scores else None,
        changed_by_batching=_changed_by_batching(busy, pooled[busy], rows, answers),
        questions=len(rows),
        curve=_curve(search, lone, busy[0]),
    )


def _changed_by_batching(busy: Entry, run: Run, rows: Sequence[Row], alone: Sequence[str]) -> int:
    """At the best load; or in batches of 8, for a peer that is fastest with no batches at all."""
    contender, load = busy
    batched = run.answers if load != 1 else contender.run(rows, 8).answers
    changed = [(row, text) for row, text, lone in zip(rows, batched, alone, strict=True) if text != lone]
    # The lone answers may come from another setting, so ask this one too before blaming its batches.
    again = contender.run([row for row, _ in changed], None).answers
    return sum(text != lone for (_, text), lone in zip(changed, again, strict=True))


def _curve(search: dict[Entry, Run], lone: Entry, busy: Contender) -> list[Point]:
    points = {1: Point(1, search[lone].throughput, 1000 * statistics.median(search[lone].latencies))}
    for (contender, load), run in search.items():
        if contender is busy and load:
            count = contender.in_flight(load)
            seconds = statistics.median(run.latencies) if run.latencies else count / run.throughput
            points[count] = Point(count, run.throughput, 1000 * seconds)
    return [points[count] for count in sorted(points)]


def _pool(runs: Sequence[Run]) -> Run:
    latencies = [latency for run in runs for latency in run.latencies]
    return Run(sum(run.seconds for run in runs), latencies, [text for run in runs for text in run.answers])


def _describe(entry: Entry) -> str:
    contender, load = entry
    busy = f"{load} client(s)" if contender.engine == OURS else f"batches of {load}"
    return f"{contender.setting}, {busy if load else 'alone'}"
