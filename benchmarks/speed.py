"""rag-pipeline through HTTP against its last release, and other engines in process. `make bench` runs it."""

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
from benchmarks.workload import RESULTS, Row, Run, built_repository, cpu_name, note, rows_of
from build_engines.checkpoint.source import DEFAULT_MODEL
from rag_evaluation.questions import read_questions
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.errors import BadInputError, PipelineError

_BEHIND = 1.5  # a peer that is this many times as slow as the best, alone and under load, gets less time
_THEIR_SHARE = 3  # it answers one question in this many


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--questions", type=Path, nargs="+", required=True, help="files with answers; each gets a race")
    add("--model", default=DEFAULT_MODEL)
    add("--contract", default="grounded", help="a preset or a file; with a reranker, CTranslate2 is the peer")
    add("--repository", type=Path, help="one that is built already, in place of --model and --contract")
    add("--release", type=Path, default=RESULTS / "released", help="the last release's checkout, set up")
    add("--released-repository", type=Path, help="one that the release has built already")
    add("--peer", action="append", choices=PEERS, help="may be repeated (default: all that can take part)")
    add(
        "--same-work",
        action="store_true",
        help="spare the peers the windows and sentences that we skip; by default they do the release's work",
    )
    add("--rows", type=int, default=16, help="questions in a round")
    add("--rounds", type=int, default=3)
    add("--search-rows", type=int, default=16, help="questions of the first file, to try each setting on")
    add("--finalists", type=int, default=1, help="settings with which each leading engine races")
    add("--prepare", action="store_true", help="only build and convert the models")
    options = parser.parse_args()
    if min(options.rows, options.rounds, options.search_rows, options.finalists) < 1:
        parser.error("--rows, --rounds, --search-rows and --finalists must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    if not (instruction_sets := supported_instruction_sets()):
        raise BadInputError("This benchmark measures the compiled kernels, which do not run on this CPU.")
    ours = options.repository or built_repository(options.model, options.contract)
    engines = _engines(options.peer, bool(open_bundle(ours / BUNDLE_PATH).contract.reading.reranker))
    release, released = options.release / ".venv" / "bin" / "rag-pipeline", options.released_repository
    if not released and (RELEASED in engines or not options.same_work):
        released = built_repository(options.model, options.contract, release)
    subject = Subject(ours, release, released)
    subject.prepare(entrants_of(engines))
    if options.prepare:
        return
    cores = len(os.sched_getaffinity(0))
    machine, libraries = f"{cpu_name()}, {instruction_sets[0].name}, {cores} cores", _versions(engines)
    print(f"{machine}; " + ", ".join(f"{name} {number}" for name, number in libraries.items()))
    races: dict[str, Race] = {}
    found: dict[Entry, Run] = {}
    reader = ours if options.same_work else released  # a stored bundle does today what it did then
    for file in options.questions:
        note(file.name)
        questions = read_questions(file)
        rows = rows_of(questions, reader, options.rows * options.rounds)
        if not found:
            raced = {row.question for row in rows}
            practice = rows_of([q for q in questions if q not in raced], reader, options.search_rows)
            found = _searched(subject, engines, practice)
        one_in = {engine: _THEIR_SHARE if _is_behind(engine, engines, found) else 1 for engine in engines}
        finalists = [
            entry
            for busy in (False, True)
            for engine in engines
            for entry in ranked(found, engine, busy)[: options.finalists if one_in[engine] == 1 else 1]
        ]
        heats = [rows[at :: options.rounds] for at in range(options.rounds)]
        result = races[file.name] = race(subject, finalists, heats, one_in)
        print("\n".join(report(result, file)), flush=True)
        if not subject.bundle.contract.reading.reranker:
            print(_against_the_limit(subject, result, cores), flush=True)
    name = Path(subject.model).name
    record = {"machine": machine, "libraries": libraries, "same_work": options.same_work, "races": races}
    (RESULTS / f"speed-{name}.json").write_text(json.dumps(record, default=dataclasses.asdict), "utf-8")
    draw({subject.model: found}, machine, RESULTS / f"latency-throughput-{name}.png")
    note(f"Wrote speed-{name}.json and latency-throughput-{name}.png in {RESULTS}")


def _engines(names: Sequence[str] | None, reranks: bool) -> list[Engine]:
    able = [RELEASED.name, CTRANSLATE2.name] if reranks else list(PEERS)
    if set(names or ()) - set(able):
        raise BadInputError(f"Only {' and '.join(able)} run behind a reranker. Leave out --peer.")
    return [OURS, *(PEERS[name] for name in dict.fromkeys(names or able))]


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
