"""Offers `serve` more than it can answer, and counts the answers that come while their clients still wait."""

import argparse
import asyncio
import itertools
import json
import re
import resource
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
from tritonclient.grpc import service_pb2

from benchmarks.http_load import request_body
from benchmarks.served import Served
from benchmarks.workload import built_repository, cpu_name, spread
from rag_evaluation.questions import Question, read_questions
from rag_pipeline.front.grpc_messages import INFER

_QUEUE_SECONDS = 12  # by then the default queue has filled
_SETTLE_SECONDS = 2

Ask = Callable[[], Awaitable[bool]]  # sends the next question, and tells whether it was answered


@dataclass(frozen=True, slots=True)
class Outcome:
    sent: float
    ended: float
    is_answered: bool


def grpc_message(question: str, context: Sequence[str] | None) -> bytes:
    body = json.loads(request_body(question, context))
    message = service_pb2.ModelInferRequest(model_name="rag_pipeline", outputs=body["outputs"])
    for tensor in body["inputs"]:
        texts = [text.encode() for text in tensor.pop("data")]
        message.inputs.add(**tensor)
        message.raw_input_contents.append(b"".join(len(text).to_bytes(4, "little") + text for text in texts))
    return bytes(message.SerializeToString())


def _over_http(served: Served, questions: Sequence[Question], deadline: float | None) -> Ask:
    """Keeps its connections open, as a proxy does. The deadline is sent as the `timeout` parameter."""
    extra = {"parameters": {"timeout": round(deadline * 1e6)}} if deadline else {}
    fields = [json.loads(request_body(row.question, row.context)) | extra for row in questions]
    bodies = itertools.cycle([json.dumps(body).encode() for body in fields])
    head = b"POST /v2/models/rag_pipeline/infer HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask() -> bool:
        start, body = time.perf_counter(), next(bodies)
        address = served.local_host, served.ports["http"]
        reader, writer = connection = idle.pop() if idle else await asyncio.open_connection(*address)
        writer.write(head % len(body) + body)
        reply = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", reply)[0]))
        idle.append(connection)
        return reply.split()[1] == b"200" and (not deadline or time.perf_counter() - start <= deadline)

    return ask


def _over_grpc(served: Served, questions: Sequence[Question], deadline: float) -> Ask:
    infer = grpc.aio.insecure_channel(served.grpc_address).unary_unary(INFER)
    messages = itertools.cycle([grpc_message(row.question, row.context) for row in questions])

    async def ask() -> bool:
        try:
            return bool(await infer(next(messages), timeout=deadline))
        except grpc.RpcError:
            return False

    return ask


async def _timed(ask: Ask) -> Outcome:
    sent, is_answered = time.perf_counter(), await ask()
    return Outcome(sent, time.perf_counter(), is_answered)


async def _at_rate(rate: float, ask: Ask, seconds: float) -> list[Outcome]:
    """Sends on time, whether or not the server keeps up."""
    start, calls = time.perf_counter(), []
    for number in range(round(rate * seconds)):
        await asyncio.sleep(start + number / rate - time.perf_counter())
        calls.append(asyncio.create_task(_timed(ask)))
    return await asyncio.gather(*calls)


async def _in_loops(clients: int, ask: Ask, seconds: float) -> list[Outcome]:
    """Each client sends again as soon as it has an answer, a refusal or a timeout."""
    end, outcomes = time.perf_counter() + seconds, []

    async def client() -> None:
        while time.perf_counter() < end:
            outcomes.append(await _timed(ask))

    await asyncio.gather(*(client() for _ in range(clients)))
    return outcomes


def _summary(outcomes: Sequence[Outcome], settle: float, seconds: float) -> tuple[float, float, float]:
    """Answers a second, other endings a second, and the answers' median seconds, after `settle`."""
    start = min(outcome.sent for outcome in outcomes) + settle
    counted = [outcome for outcome in outcomes if start <= outcome.ended < start + seconds]
    waits = [outcome.ended - outcome.sent for outcome in counted if outcome.is_answered]
    return len(waits) / seconds, (len(counted) - len(waits)) / seconds, statistics.median(waits or [0])


async def _measure(served: Served, questions: Sequence[Question], seconds: float) -> None:
    by_http, by_grpc = partial(_over_http, served, questions), partial(_over_grpc, served, questions)
    outcomes = await _in_loops(32, by_http(None), _SETTLE_SECONDS + seconds)
    capacity, _, _ = _summary(outcomes, _SETTLE_SECONDS, seconds)
    print(f"Capacity {capacity:.1f} requests/s with 32 clients, on {cpu_name()}\n")
    print("| Load | Deadline | Answered in time, of capacity | Their p50 | Refused or late |")
    print("|---|---|---|---|---|")
    thrice, half = partial(_at_rate, 3 * capacity), partial(_at_rate, capacity / 2)
    for load, deadline, offer, ask, settle in (
        ("3 times capacity", "none", thrice, by_http(None), _QUEUE_SECONDS),
        ("3 times capacity", "1 s, as `timeout`", thrice, by_http(1), _SETTLE_SECONDS),
        ("3 times capacity", "200 ms, by gRPC", thrice, by_grpc(0.2), _SETTLE_SECONDS),
        ("16 looping clients", "200 ms, by gRPC", partial(_in_loops, 16), by_grpc(0.2), _SETTLE_SECONDS),
        ("Half of capacity", "200 ms, by gRPC", half, by_grpc(0.2), _SETTLE_SECONDS),
    ):
        answers, others, wait = _summary(await offer(ask, settle + seconds), settle, seconds)
        figures = answers / capacity, wait * 1000, others / ((answers + others) or 1)
        print("| {} | {} | {:.0%} | {:,.0f} ms | {:.0%} |".format(load, deadline, *figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=Path, required=True, help="a file of at least 300 questions")
    parser.add_argument("--repository", type=Path, help="by default, flan-t5-small is built")
    parser.add_argument(
        "--seconds", type=float, default=20, help="counted for each load, once it has settled"
    )
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a socket for each waiting request
    questions = spread(read_questions(options.questions), 300)
    mixed = [row for first in range(10) for row in questions[first::10]]  # so that each second is alike
    with Served(options.repository or built_repository("google/flan-t5-small")) as served:
        asyncio.run(_measure(served, mixed, options.seconds))


if __name__ == "__main__":
    main()
