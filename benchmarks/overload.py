"""Offers a server half its capacity, then three times it, then half again, whether or not it keeps up."""

import argparse
import asyncio
import resource
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.http_load import request_body, send
from benchmarks.workload import built_repository, cpu_name, spread
from evaluation.questions import read_questions
from rag_pipeline.launcher import Server

_PERIOD_SECONDS = 10
_OFFERED = (0.5, 3, 3, 3, 3, 0.5, 0.5, 0.5)  # times capacity, in each period


@dataclass(frozen=True, slots=True)
class Outcome:
    sent: float  # seconds from the start
    ended: float
    status: int


async def _ask(server: Server, body: bytes, start: float, due: float) -> Outcome:
    await asyncio.sleep(start + due - time.perf_counter())
    reader, writer = await asyncio.open_connection(server.local_host, server.ports["http"])
    head = f"POST /v2/models/rag_pipeline/infer HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
    writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)
    reply = await asyncio.wait_for(reader.read(), timeout=120)
    writer.close()
    return Outcome(due, time.perf_counter() - start, int(reply.split()[1]))


async def _offer(server: Server, bodies: Sequence[bytes], capacity: float) -> list[Outcome]:
    counts = [round(share * capacity * _PERIOD_SECONDS) for share in _OFFERED]
    times = [
        (period + n / count) * _PERIOD_SECONDS for period, count in enumerate(counts) for n in range(count)
    ]
    start = time.perf_counter() + 1
    return await asyncio.gather(
        *(_ask(server, bodies[n % len(bodies)], start, due) for n, due in enumerate(times))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=Path, required=True, help="a file of at least 300 questions")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a socket for each waiting request
    questions = spread(read_questions(options.questions), 300)
    mixed = [row for first in range(10) for row in questions[first::10]]  # so that each period is alike
    bodies = [request_body(row.question, row.context) for row in mixed]
    with Server(built_repository("google/flan-t5-small")) as server:
        capacity = send(server, bodies, 32).throughput
        outcomes = asyncio.run(_offer(server, bodies, capacity))
    statuses = sorted({outcome.status for outcome in outcomes})
    print(f"Capacity {capacity:.1f} requests/s on {cpu_name()}; statuses {statuses}\n")
    print("| Seconds | Offered | Answered | p50 of those sent then | Refused |\n|---|---|---|---|---|")
    for period, share in enumerate(_OFFERED):
        answered = sum(o.status == 200 and o.ended // _PERIOD_SECONDS == period for o in outcomes)
        sent = [o for o in outcomes if o.sent // _PERIOD_SECONDS == period]
        waits = [o.ended - o.sent for o in sent if o.status == 200]
        print(
            f"| {period * _PERIOD_SECONDS} to {(period + 1) * _PERIOD_SECONDS} | {share:.0%} "
            f"| {answered / _PERIOD_SECONDS / capacity:.0%} | {statistics.median(waits) * 1000:,.0f} ms "
            f"| {1 - len(waits) / len(sent):.0%} |"
        )


if __name__ == "__main__":
    main()
