"""Does cost grow faster than the work? Ten times the passages, text, output and clients, through HTTP."""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.http_load import Connection, pss_megabytes, request_body, send
from benchmarks.workload import NO_SHEDDING, built_repository, cpu_name, spread
from rag_evaluation.questions import Question, read_questions
from rag_pipeline.launcher import Server

_STORY = "Write a long story about a lighthouse keeper who finds a message in a bottle."
_LONG_CLIENTS = 64


def passages(server: Server, questions: Sequence[Question]) -> Iterator[str]:
    pool = list(dict.fromkeys(text for question in questions for text in question.context or ()))
    for count in (1, 10, 100):
        bodies = [
            request_body(
                row.question, [*(row.context or ()), *(pool[(at + n) % len(pool)] for n in range(count - 1))]
            )
            for at, row in enumerate(spread(questions, 30))
        ]
        yield f"| {count} passage(s) | p50 {_p50(send(server, bodies, 1).latencies)} |"


def text_size(server: Server, questions: Sequence[Question]) -> Iterator[str]:
    """One passage, up to the limit on a row. Run this first: a process's peak memory only ever grows."""
    prose = "\n\n".join(dict.fromkeys(text for question in questions for text in question.context or ()))
    idle = _peak_megabytes(server)
    for size in (40_000, 400_000, 4_000_000):
        text = (prose * (size // len(prose) + 1))[:size]
        run = send(server, [request_body(row.question, [text]) for row in spread(questions, 5)], 1)
        more = _peak_megabytes(server) - idle
        yield f"| {size // 1000:,} kB of text | p50 {_p50(run.latencies)}, {more:+.0f} MB at peak |"


def _peak_megabytes(server: Server) -> float:
    statuses = (Path(f"/proc/{process.pid}/status").read_text("utf-8") for process in server.process.family())
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000


def output_length(server: Server) -> Iterator[str]:
    with closing(Connection(server)) as connection:
        for most in (2, 25, 250):
            replies = [connection.ask(request_body(_STORY, None, max_tokens=most)) for _ in range(5)]
            tokens = replies[0][1]["num_output_tokens"]
            yield f"| {tokens} output tokens | p50 {_p50([seconds for seconds, _ in replies])} |"


def clients(server: Server, bodies: Sequence[bytes]) -> Iterator[str]:
    for count in (1, 10, 100):
        run = send(server, bodies, count)
        memory = pss_megabytes(server.process.family())
        cost = f"{run.throughput:.1f} requests/s, p50 {_p50(run.latencies)}, {memory:.0f} MB"
        yield f"| {count} client(s) | {cost} |"


def starvation(server: Server, bodies: Sequence[bytes]) -> Iterator[str]:
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(
            send, server, [request_body(_STORY, None, max_tokens=250)] * _LONG_CLIENTS, _LONG_CLIENTS
        )
        time.sleep(0.5)
        short: list[float] = []
        with closing(Connection(server)) as connection:
            while not long.done():
                short.append(connection.ask(bodies[len(short) % len(bodies)])[0])
    yield (
        f"| Short requests beside {_LONG_CLIENTS} of 250 tokens | p50 {_p50(short)}, "
        f"worst {max(short) * 1000:.0f} ms; the long ones' p50 is {_p50(long.result().latencies)} |"
    )


def _p50(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=Path, required=True, help="a file of at least 300 questions")
    parser.add_argument("--model", default="google/flan-t5-small")
    options = parser.parse_args()
    questions = read_questions(options.questions)
    bodies = [request_body(row.question, row.context) for row in spread(questions, 300)]
    with Server(built_repository(options.model), env=NO_SHEDDING) as server:
        send(server, bodies[:5], 1)
        print(f"{options.model} on {cpu_name()}\n\n| Work | Cost |\n|---|---|")
        for part in (
            text_size(server, questions),
            passages(server, questions),
            output_length(server),
            clients(server, bodies),
            starvation(server, bodies),
        ):
            for line in part:
                print(line, flush=True)


if __name__ == "__main__":
    main()
