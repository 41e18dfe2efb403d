"""rag-pipeline through HTTP against its first release, and other engines in process. `make bench` runs it."""

import argparse
import dataclasses
import json
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path

from benchmarks import limit
from benchmarks.contenders import Subject
from benchmarks.engines import CTRANSLATE2, OURS, PEERS, RELEASED, Engine, entrants_of
from benchmarks.plot import draw
from benchmarks.race import Race, race
from benchmarks.search import Entry, ranked, search
from benchmarks.tables import report
from benchmarks.workload import RESULTS, Row, Run, cpu_name, note, rows_of
from rag_evaluation.questions import read_questions
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.errors import BadInputError, PipelineError

MODELS = ("google/flan-t5-small", "google/flan-t5-base")
_BEHIND = 1.5  # a peer that is this many times as slow as the best, alone and under load, gets less time
_THEIR_SHARE = 3  # it answers one question in this many


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--questions", type=Path, required=True, help="a question file, with answers for F1")
    add("--model", action="append", help=f"may be repeated (default: {' and '.join(MODELS)})")
    add("--contract", default="direct", help="a preset or a file; with a reranker, CTranslate2 is the peer")
    add("--peer", action="append", choices=PEERS, help="may be repeated (default: all)")
    add("--rows", type=int, action="append", help="questions in a round; may be given for each model (72)")
    add("--rounds", type=int, default=3)
    add("--search-rows", type=int, default=72, help="questions on which each setting is tried")
    add("--search-once", action="store_true", help="use the first model's best settings for the others")
    add("--finalists", type=int, default=2, help="settings with which each leading engine races")
    add("--prepare", action="store_true", help="only build and convert the models")
    options = parser.parse_args()
    options.model, rows = options.model or MODELS, options.rows or [72]
    options.rows = rows * len(options.model) if len(rows) == 1 else rows
    if len(options.rows) != len(options.model):
        parser.error("give --rows once, or once for each model")
    if min(*options.rows, options.rounds, options.search_rows, options.finalists) < 1:
        parser.error("--rows, --rounds, --search-rows and --finalists must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    if not (instruction_sets := supported_instruction_sets()):
        raise BadInputError("This benchmark measures the compiled kernels, which do not run on this CPU.")
    questions, subjects = (
        read_questions(options.questions),
        [Subject(m, options.contract) for m in options.model],
    )
    engines = _engines(options.peer, reranks=subjects[0].bundle.reranker is not None)
    for subject in subjects:
        subject.prepare(entrants_of(engines))
    if options.prepare:
        return
    cores = len(os.sched_getaffinity(0))
    machine, libraries = f"{cpu_name()}, {instruction_sets[0].name}, {cores} cores", _versions(engines)
    print(f"{machine}; " + ", ".join(f"{name} {number}" for name, number in libraries.items()))
    races: list[Race] = []
    searches: dict[str, dict[Entry, Run]] = {}
    for subject, count in zip(subjects, options.rows, strict=True):
        note(subject.model)
        rows = rows_of(questions, subject.bundle, count * options.rounds)
        if not (searches and options.search_once):
            raced = {row.question for row in rows}
            practice = rows_of([q for q in questions if q not in raced], subject.bundle, options.search_rows)
            found = searches[subject.model] = _searched(subject, engines, practice)
        one_in = {engine: _THEIR_SHARE if _is_behind(engine, engines, found) else 1 for engine in engines}
        finalists = [
            entry
            for busy in (False, True)
            for engine in engines
            for entry in ranked(found, engine, busy)[: options.finalists if one_in[engine] == 1 else 1]
        ]
        races.append(
            race(subject, finalists, [rows[at :: options.rounds] for at in range(options.rounds)], one_in)
        )
        print("\n".join(report(races[-1])), flush=True)
        if subject.bundle.reranker is None:
            print(_against_the_limit(subject, races[-1], cores), flush=True)
    name = Path(options.contract).stem
    record = {"format_version": 2, "machine": machine, "libraries": libraries, "races": races}
    (RESULTS / f"speed-{name}.json").write_text(json.dumps(record, default=dataclasses.asdict), "utf-8")
    draw(searches, machine, RESULTS / f"latency-throughput-{name}.png")
    note(f"Wrote speed-{name}.json and latency-throughput-{name}.png in {RESULTS}")


def _engines(names: Sequence[str] | None, reranks: bool) -> list[Engine]:
    if reranks and set(names or ()) - {CTRANSLATE2.name}:
        raise BadInputError(f"Only {CTRANSLATE2.name} runs behind a reranker. Leave out --peer.")
    return [OURS, *(PEERS[name] for name in dict.fromkeys([CTRANSLATE2.name] if reranks else names or PEERS))]


def _searched(subject: Subject, engines: Sequence[Engine], rows: Sequence[Row]) -> dict[Entry, Run]:
    return {entry: run for engine in engines for entry, run in search(subject, engine, rows).items()}


def _is_behind(engine: Engine, engines: Sequence[Engine], runs: Mapping[Entry, Run]) -> bool:
    if engine in (OURS, RELEASED):
        return False
    peers = [peer for peer in engines if peer.module]
    lone = {peer: statistics.median(runs[ranked(runs, peer, False)[0]].latencies) for peer in peers}
    busy = {peer: runs[ranked(runs, peer, True)[0]].seconds for peer in peers}
    return all(seconds[engine] > _BEHIND * min(seconds.values()) for seconds in (lone, busy))


def _against_the_limit(subject: Subject, result: Race, cores: int) -> str:
    files, peak = open_engine_files(subject.bundle.folder), limit.peak_rate(cores)
    most = peak / limit.multiply_adds(files, result.input_tokens, result.output_tokens)
    return (
        f"\nThe cores' peak of {peak / 1e9:.0f} billion multiply-adds a second would allow "
        f"{most:.1f} requests "
        f"a second. rag-pipeline reaches {result.standings[OURS.name].throughput / most:.0%} of that."
    )


def _versions(engines: Sequence[Engine]) -> dict[str, str]:
    names = [*(engine.package for engine in engines if engine.package), "onnxruntime"]
    path = [*sys.path, str(RESULTS / "packages")]
    return {name: next(iter(distributions(name=name, path=path))).version for name in names}


if __name__ == "__main__":
    try:
        main()
    except PipelineError as error:
        note(str(error))
        sys.exit(error.exit_status)
