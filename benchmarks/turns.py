"""How long a request of several rows takes beside twelve clients that each send one row at a time."""

import argparse
import itertools
import statistics
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.served import Served
from benchmarks.workload import cpu_name
from rag_evaluation.questions import Question, read_questions
from rag_pipeline.client import Client, UnavailableError

_CLIENTS = 12


def _seconds(client: Client, rows: Sequence[Question]) -> float | None:
    """None for a refusal."""
    start = time.perf_counter()
    try:
        client.ask_many([row.question for row in rows], [row.context for row in rows])
    except UnavailableError:
        return None
    return time.perf_counter() - start


def _line(rows: int, seconds: Sequence[float | None]) -> str:
    taken = [one for one in seconds if one is not None] or [float("nan")]
    figures = f"{statistics.median(taken):.1f} | {min(taken):.1f} to {max(taken):.1f}"
    return f"| {rows} | {figures} | {seconds.count(None)} of {len(seconds)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--questions", type=Path, required=True)
    parser.add_argument("--command", type=Path, help="another release's rag-pipeline, to serve with")
    parser.add_argument("--rows", type=int, nargs="+", default=[8, 9, 16])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    questions, over = read_questions(options.questions), threading.Event()
    large: dict[int, list[float | None]] = {rows: [] for rows in options.rows}
    with (
        Served(options.repository, command=options.command) as served,
        Client(served.url, retries=0) as client,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):

        def keep_asking(first: int) -> list[float | None]:
            own = itertools.cycle(questions[first % len(questions) :: _CLIENTS])
            return [_seconds(client, [row]) for row in itertools.takewhile(lambda _: not over.is_set(), own)]

        small = pool.map(keep_asking, range(_CLIENTS))
        try:
            _seconds(client, questions[:1])  # by its end the others are in their stride
            for _, rows in itertools.product(range(options.rounds), large):
                large[rows].append(_seconds(client, questions[:rows]))
        finally:
            over.set()
        lone = [seconds for one in small for seconds in one]
    print(f"{cpu_name()}\n\n| Rows | Median, s | Range, s | Refused |\n|---|---|---|---|")
    print("\n".join(_line(rows, seconds) for rows, seconds in [(1, lone), *large.items()]))


if __name__ == "__main__":
    main()
