"""Faults and overload inside `rag_t5`, on the real server. A prompt's length sets off each fault."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from rag_pipeline.client import Client, EngineError
from rag_pipeline.launcher import Server
from tests.support.commands import wait_until
from tests.support.traffic import BRIDGE, STORY, concurrently

GOOD = {"text_input": "When did the bridge open?", "context": BRIDGE}
NON_FINITE, RAISES, STALLS = ({"text_input": "river " * words} for words in (2, 3, 4))
FAULTS = """
import os, time, types
from rag_generator import service
from rag_generator.decoding import admission
from rag_generator.engines.cpu import CpuEngine

encode, step, poisoned = CpuEngine.encode, CpuEngine.step, []

STALL = os.environ["STALL_FILE"]
service.time = admission.time = types.SimpleNamespace(
    monotonic=lambda: time.monotonic() + 2000 * os.path.exists(STALL + "-was-long")
)

def faulty_encode(self, prompts):
    lengths = [len(prompt) - 1 for prompt in prompts]
    if 3 in lengths:
        raise OSError("/secret/path is gone")
    while 4 in lengths and os.path.exists(STALL):
        print("stalled", flush=True)
        time.sleep(0.1)
    encoded = encode(self, prompts)
    poisoned.extend(row for row, length in zip(encoded, lengths) if length == 2)
    return encoded

def faulty_step(self, steps):
    time.sleep(0.01)
    results = step(self, steps)
    for row, decoded in zip(steps, results):
        if row.cache is not None and any(row.encoded is bad for bad in poisoned):
            decoded.logits[0, 500] = float("nan")
    return results

def initialize(self, args):
    GeneratorModel.initialize(self, args)
    CpuEngine.encode, CpuEngine.step = faulty_encode, faulty_step

TritonPythonModel.initialize = initialize
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module")
def server(repository, folder):
    model = shutil.copytree(repository, folder / "repository", copy_function=os.link) / "rag_t5/1/model.py"
    source = model.read_text(encoding="utf-8")
    model.unlink()  # a link to the original
    model.write_text(source + FAULTS, encoding="utf-8")
    settings = {"RAG_PIPELINE_MAX_QUEUE_ROWS": "8", "RAG_PIPELINE_MAX_QUEUE_SECONDS": "1000"}
    variables = {"STALL_FILE": str(folder / "stall"), **settings}
    with Server(folder / "repository", env=variables, open_apis=["model-repository"]) as faulty:
        yield faulty


def post(http, body):
    """To /infer, because Triton 2.51's /generate gives status 400 for every kind of error."""
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [1, 1], "data": [text]} for name, text in body.items()
    ]
    return http.post("/rag_pipeline/infer", json={"inputs": inputs, "outputs": [{"name": "text_output"}]})


def test_a_non_finite_logit_fails_its_own_request_and_never_becomes_text(http, server):
    alone = post(http, GOOD).json()
    first, failed, last = concurrently(lambda body: post(http, body), [GOOD, NON_FINITE, GOOD], 3)
    assert first.json() == last.json() == alone
    assert failed.status_code == 500
    assert "non-finite logit at step 2" in failed.json()["error"]
    assert "non-finite logit" in http.post("/rag_pipeline_stream/generate_stream", json=NON_FINITE).text
    assert "rag_non_finite_logits_total 2" in httpx.get(server.metrics_url, trust_env=False).text


def test_an_exception_fails_its_request_and_shows_no_path(http, server):
    failed = post(http, RAISES)
    assert failed.status_code == 500
    assert "OSError" in failed.text
    assert "/secret" not in failed.text
    assert post(http, GOOD).json()["outputs"][0]["data"] == ["July 2000"]
    assert "/secret/path" in server.log_text()


def test_a_streams_fault_is_not_taken_for_bad_input(client, grpc_client):
    for connected in (client, grpc_client):
        with pytest.raises(EngineError, match=r"internal OSError\. The server's log has more\.$"):
            list(connected.stream(RAISES["text_input"]))


def test_a_full_queue_refuses_at_once_and_a_stale_one_is_shed(http, server, folder):
    (folder / "stall").touch()
    with ThreadPoolExecutor(12) as pool:
        try:
            stalled = pool.submit(post, http, STALLS)
            wait_until(lambda: "stalled" in server.log_text())
            waiting = [pool.submit(post, http, GOOD) for _ in range(10)]
            wait_until(lambda: sum(reply.done() for reply in waiting) == 2)
            (folder / "stall-was-long").touch()
        finally:
            (folder / "stall").unlink()
    replies = [reply.result() for reply in waiting]
    assert {reply.status_code for reply in replies} == {503}
    assert sum("max_queue_rows is 8" in reply.text for reply in replies) == 2
    assert sum("max_queue_seconds is 1000" in reply.text for reply in replies) == 8
    assert stalled.result().status_code == post(http, GOOD).status_code == 200


def test_a_stream_outlives_a_reload_of_the_generator(server, folder):
    options = {"max_tokens": 256, "temperature": 100.0}
    with Client(server.url, retries=0) as client:
        whole = client.ask(STORY, **options)
        stream = client.stream(STORY, **options)
        first = next(stream)
        (folder / "repository/rag_t5/1/model.py").touch()
        httpx.post(
            f"{server.url}/v2/repository/models/rag_t5/load", timeout=120, trust_env=False
        ).raise_for_status()
        *rest, last = stream
    assert (first + "".join(rest), last.logits_digest) == (whole.text_output, whole.logits_digest)
