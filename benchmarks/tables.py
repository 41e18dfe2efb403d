"""A race as Markdown, for docs/performance.md."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.engines import OURS
from benchmarks.race import Race


def report(result: Race, questions: Path) -> Iterator[str]:
    standings, ours = result.standings.items(), result.standings[OURS.name]
    reranked = f"{result.reranker_tokens:,.0f} tokens for the reranker, " if result.reranker_tokens else ""
    yield f"\n### {Path(result.model).name}, {questions.name}\n"
    tokens = f"{result.input_tokens:.0f} tokens in and {result.output_tokens:.1f} out"
    yield f"For the average question, a peer is given {reranked}{tokens}."
    yield from _table(
        ("Engine", "Lone p50, ms", "Lone p95, ms", "Requests a second", "Memory, MB", "Ready after, s"),
        [
            (
                name,
                f"{s.p50_ms:,.0f}",
                f"{s.p95_ms:,.0f}",
                f"{s.throughput:.1f}",
                f"{s.megabytes:,.0f}",
                f"{s.start_seconds:.1f}",
            )
            for name, s in standings
        ],
    )
    yield from _table(
        ("Times as fast as", "Lone", "Worst round", "Best round", "Throughput", "Worst round", "Best round"),
        [
            (
                name,
                *_ratios(s.p50_ms / ours.p50_ms, s.p50_ms_by_round, ours.p50_ms_by_round),
                *_ratios(ours.throughput / s.throughput, ours.throughput_by_round, s.throughput_by_round),
            )
            for name, s in standings
            if s is not ours
        ],
    )
    yield from _table(
        (
            "Engine",
            "Questions",
            "F1",
            "Same answer as ours",
            "Changed under load",
            "Best alone",
            "Best under load",
        ),
        [
            (
                name,
                s.questions,
                "" if s.f1 is None else f"{s.f1:.1f}",
                s.same_as_ours,
                s.changed_by_batching,
                s.lone_setting,
                s.busy_setting,
            )
            for name, s in standings
        ],
    )


def _ratios(whole: float, tops: list[float], bottoms: list[float]) -> list[str]:
    rounds = [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]
    return [f"{ratio:.2f}" for ratio in (whole, min(rounds), max(rounds))]


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    head, *body = ("| " + " | ".join(map(str, cells)) + " |" for cells in (header, *rows))
    yield from ("", head, "|---" * len(header) + "|", *body)
