import collections
import json
import random
import socket

import pytest

from benchmarks.http_load import pss_megabytes
from rag_generator.errors import BadInputError, UnavailableError
from rag_pipeline.client import Client
from rag_pipeline.client.transport import ServerFullError
from rag_pipeline.launcher import Server
from tests.support.commands import wait_until
from tests.support.needs import data_rows
from tests.support.traffic import STORY, ask, ask_streamed, concurrently, in_flight, mixed_requests

ROUNDS, REQUESTS_A_ROUND, CLIENTS = 5, 2000, 64
BAD_OPTIONS = [{"max_tokens": 0}, {"beam_width": 99}, {"top_p": 2.0}, {"temperature": 1.0, "beam_width": 2}]


def drop_connection(server, choice):
    """Leave in the middle of the upload, right after it, or after a stream's first bytes."""
    route = choice.choice(["rag_pipeline/generate", "rag_pipeline_stream/generate_stream"])
    body = json.dumps({"text_input": STORY, "max_tokens": 12})
    message = (
        f"POST /v2/models/{route} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    moment = choice.randrange(3)
    with socket.create_connection(("127.0.0.1", server.ports["http"]), timeout=120) as connection:
        connection.sendall(message[:-9] if moment == 0 else message)
        if moment == 2:
            connection.recv(1)


@pytest.mark.acceptance
@pytest.mark.timeout(1800)
def test_ten_thousand_mixed_requests(repository):
    requests = list(mixed_requests(data_rows("squad.jsonl"), 320))
    with (
        Server(repository) as server,
        Client(server.url, retries=0) as http,
        Client(f"grpc://{server.grpc_address}", retries=0) as grpc,
    ):
        alone = [ask(http, request) for request in requests]

        def send(number):
            choice = random.Random(number)
            kind, index, client = (
                choice.random(),
                choice.randrange(len(requests)),
                choice.choice([http, grpc]),
            )
            if kind < 0.05:
                drop_connection(server, choice)
                return "dropped"
            try:
                if kind < 0.15:
                    client.ask("Why?", **choice.choice(BAD_OPTIONS))
                    return "wrongly accepted"
                answer = (ask_streamed if kind < 0.4 else ask)(client, requests[index])
            except BadInputError:
                return "refused" if kind < 0.15 else "wrongly refused"
            except ServerFullError:
                return "shed"
            except UnavailableError as error:
                return f"lost: {error}"
            return "same" if answer == alone[index] else "different"

        outcomes, memory = collections.Counter(), []
        for first in range(0, ROUNDS * REQUESTS_A_ROUND, REQUESTS_A_ROUND):
            outcomes.update(concurrently(send, range(first, first + REQUESTS_A_ROUND), CLIENTS))
            wait_until(lambda: in_flight(server) == 0)
            memory.append(round(pss_megabytes(server.process.family())))
    print(f"\nSoak: {dict(outcomes)}; MB (PSS) after each {REQUESTS_A_ROUND}: {memory}")
    assert set(outcomes) <= {"same", "refused", "dropped", "shed"}
    assert outcomes["same"] > 8000
    assert memory[-1] < 1.1 * memory[1]
