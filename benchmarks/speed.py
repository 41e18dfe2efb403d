"""rag-pipeline through HTTP against CTranslate2 and Transformers in process. `make bench` runs this."""

import argparse
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from benchmarks.contenders import OURS
from benchmarks.plot import draw
from benchmarks.race import Race, race
from benchmarks.workload import RESULTS, cpu_name, note
from evaluation.questions import read_questions
from generator.engines.kernels.isa import supported_instruction_sets
from generator.errors import BadInputError, PipelineError

MODELS = ("google/flan-t5-small", "google/flan-t5-base")
_LIBRARIES = ("ctranslate2", "transformers", "torch", "llvmlite")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=Path, required=True, help="a question file, with answers for F1")
    parser.add_argument("--model", action="append", help=f"may be repeated (default: {' and '.join(MODELS)})")
    parser.add_argument("--rows", type=int, default=72, help="questions in each round, and in the search")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.rows, options.rounds) < 1:
        parser.error("--rows and --rounds must be at least 1")
    if not (instruction_sets := supported_instruction_sets()):
        raise BadInputError("This benchmark measures the compiled kernels; run it on x86-64.")
    questions, races = read_questions(options.questions), []
    machine = f"{cpu_name()}, {instruction_sets[0].name}, {len(os.sched_getaffinity(0))} cores"
    libraries = {name: version(name) for name in _LIBRARIES}
    print(f"{machine}; " + ", ".join(f"{name} {number}" for name, number in libraries.items()))
    for model in options.model or MODELS:
        note(model)
        races.append(race(model, questions, options.rows, options.rounds))
        print("\n".join(report(races[-1])), flush=True)
    record = {"format_version": 1, "machine": machine, "libraries": libraries, "races": races}
    (RESULTS / "speed.json").write_text(json.dumps(record, default=dataclasses.asdict), encoding="utf-8")
    draw(races, machine, RESULTS / "latency-throughput.png")
    note(f"Wrote speed.json and latency-throughput.png in {RESULTS}")


def report(result: Race) -> Iterator[str]:
    """Markdown."""
    yield f"\n{result.model}: {result.input_tokens:.0f} tokens in and {result.output_tokens:.1f} out\n"
    yield "| Engine | Lone p50 | Lone p95 | Best requests/s | Memory | Start-up | F1 | Changed by batching |"
    yield "|---|---|---|---|---|---|---|---|"
    for engine, s in result.standings.items():
        yield (
            f"| {engine} | {s.p50_ms:.0f} ms | {s.p95_ms:.0f} ms | {s.throughput:.1f} | {s.megabytes:.0f} MB "
            f"| {s.start_seconds:.1f} s | {'-' if s.f1 is None else f'{s.f1:.1f}'} "
            f"| {s.changed_by_batching} of {s.questions} |"
        )
    ours, peer = result.standings[OURS], result.standings["CTranslate2"]
    yield ""
    for engine, s in result.standings.items():
        yield f"- {engine}: fastest at {s.lone_setting}; most throughput at {s.busy_setting}"
    lone = _ratios(peer.p50_ms_by_round, ours.p50_ms_by_round)
    busy = _ratios(ours.throughput_by_round, peer.throughput_by_round)
    yield f"- Against CTranslate2, lone p50: {peer.p50_ms / ours.p50_ms:.2f} times as fast (rounds: {lone})"
    yield f"- Against CTranslate2, throughput: {ours.throughput / peer.throughput:.2f} times (rounds: {busy})"
    yield (
        f"- {result.peak_multiply_adds / 1e9:.0f} billion multiply-adds a second allow {result.limit:.1f} "
        f"requests/s; we reach {ours.throughput / result.limit:.0%}, "
        f"CTranslate2 {peer.throughput / result.limit:.0%}"
    )
    yield "- Clients, requests/s, p50: " + "; ".join(
        f"{point.in_flight}, {point.throughput:.1f}, {point.latency_ms:.0f} ms" for point in ours.curve
    )


def _ratios(tops: list[float], bottoms: list[float]) -> str:
    return ", ".join(f"{top / bottom:.2f}" for top, bottom in zip(tops, bottoms, strict=True))


if __name__ == "__main__":
    try:
        main()
    except PipelineError as error:
        note(str(error))
        sys.exit(error.exit_status)
