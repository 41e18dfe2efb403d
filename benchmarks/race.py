"""One model's comparison: the engines, each at its best settings, take turns on the same questions."""

import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.contenders import Contender, Subject
from benchmarks.engines import OURS, Engine, Entrant
from benchmarks.search import Entry, ranked, sample, warmed
from benchmarks.workload import Row, Run, note
from rag_evaluation.scoring import token_f1

_MEMORY_CLIENTS = 16  # the same for each server, whatever load suits its throughput
_REST_SECONDS = 0.25  # between turns, since OpenMP's threads spin for 0.2 s after their last work


@dataclass(frozen=True, slots=True)
class Standing:
    lone_setting: str
    p50_ms: float
    p95_ms: float
    p50_ms_by_round: list[float]
    busy_setting: str
    throughput: float
    throughput_by_round: list[float]
    questions: int
    f1: float | None
    same_as_ours: int
    changed_by_batching: int
    megabytes: float = 0
    start_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Race:
    model: str
    standings: dict[str, Standing]
    input_tokens: float
    reranker_tokens: float
    output_tokens: float


def race(
    subject: Subject, finalists: Sequence[Entry], heats: Sequence[Sequence[Row]], one_in: Mapping[Engine, int]
) -> Race:
    """A heat's rows are sorted by size. An engine answers one of every `one_in[engine]`."""
    samples = {engine: [sample(heat, share) for heat in heats] for engine, share in one_in.items()}
    with ExitStack() as stack:
        contenders = {
            entrant: warmed(stack.enter_context(subject.start(entrant)), heats[0])
            for entrant in dict.fromkeys(entry.entrant for entry in finalists)
        }
        runs: dict[Entry, list[Run]] = {entry: [] for entry in finalists}
        for number in range(len(heats)):
            note(f"  round {number + 1} of {len(heats)}")
            for entry in reversed(finalists) if number % 2 else finalists:
                time.sleep(_REST_SECONDS)
                rows = samples[entry.entrant.engine][number]
                runs[entry].append(contenders[entry.entrant].run(rows, entry.load))
        pooled = {entry: _pool(parts) for entry, parts in runs.items()}
        best = {engine: [ranked(pooled, engine, busy)[0] for busy in (False, True)] for engine in samples}
        asked = {engine: [row for heat in some for row in heat] for engine, some in samples.items()}
        ours = {
            row.question: text for row, text in zip(asked[OURS], pooled[best[OURS][0]].answers, strict=True)
        }
        standings = {
            engine: _standing(
                lone, busy, runs, asked[engine], [ours[r.question] for r in asked[engine]], contenders
            )
            for engine, (lone, busy) in best.items()
        }
    for engine, (_, busy) in best.items():
        # PSS divides a library's pages among the processes that map it, so no other engine may be running.
        with subject.start(busy.entrant) as contender:
            load = busy.load if engine.module else _MEMORY_CLIENTS
            megabytes = _most_megabytes(contender, [*samples[engine][-1], heats[-1][-1]], load)
            seconds = min(contender.start_seconds, contenders[busy.entrant].start_seconds)
            standings[engine] = replace(standings[engine], megabytes=megabytes, start_seconds=seconds)
    return Race(
        subject.model,
        {engine.name: standing for engine, standing in standings.items()},
        statistics.mean(len(row.prompt_ids) for row in asked[OURS]),
        statistics.mean(sum(len(ids) for ids, _ in row.pairs) for row in asked[OURS]),
        statistics.mean(len(subject.bundle.tokenizer.encode(text)) + 1 for text in ours.values()),
    )


def _most_megabytes(contender: Contender, rows: Sequence[Row], load: int | None) -> float:
    """Sampled while the rows run, and apart from any timing, since reading PSS is slow."""
    with ThreadPoolExecutor(1) as pool:
        running, seen = pool.submit(contender.run, rows, load), [0.0]
        while wait([running], 0.1).not_done:
            seen.append(contender.megabytes())
        running.result()
    return max(*seen, contender.megabytes())


def _standing(
    lone: Entry,
    busy: Entry,
    runs: Mapping[Entry, list[Run]],
    rows: Sequence[Row],
    ours: Sequence[str],
    contenders: Mapping[Entrant, Contender],
) -> Standing:
    alone, loaded = _pool(runs[lone]), _pool(runs[busy])
    answered = zip(alone.answers, rows, strict=True)
    scores = [token_f1(text, row.question.answers) for text, row in answered if row.question.answers]
    p50, p95 = np.percentile(alone.latencies, [50, 95]) * 1000
    # The lone answers may come from another setting, so ask this one too before blaming its load.
    both = zip(rows, loaded.answers, alone.answers, strict=True)
    changed = [(row, text) for row, text, lone_text in both if text != lone_text]
    again = contenders[busy.entrant].run([row for row, _ in changed], None).answers
    return Standing(
        lone_setting=str(lone),
        p50_ms=p50,
        p95_ms=p95,
        p50_ms_by_round=[1000 * statistics.median(run.latencies) for run in runs[lone]],
        busy_setting=str(busy),
        throughput=loaded.throughput,
        throughput_by_round=[run.throughput for run in runs[busy]],
        questions=len(rows),
        f1=100 * statistics.mean(scores) if scores else None,
        same_as_ours=sum(
            one.strip() == other.strip() for one, other in zip(alone.answers, ours, strict=True)
        ),
        changed_by_batching=sum(text != other for (_, text), other in zip(changed, again, strict=True)),
    )


def _pool(runs: Sequence[Run]) -> Run:
    latencies = [latency for run in runs for latency in run.latencies]
    return Run(sum(run.seconds for run in runs), latencies, [text for run in runs for text in run.answers])
