"""The `grounded` preset with flan-t5-small and the real reranker, on the real server."""

import itertools
import json
import os
import shutil

import httpx
import pytest

from build_engines.recording.confidence_fit import shipped_fits
from rag_documents.manifest import DATABASE, INDEX_PATH
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import BundleError
from rag_generator.request import Request
from rag_pipeline import Reader
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server, embedded
from tests.support.building import flip_bit
from tests.support.commands import Running, run, wait_until
from tests.support.ports import free_port
from tests.support.rollouts import index_into
from tests.support.traffic import BRIDGE, ask, ask_streamed, concurrently, mixed_requests, own_questions

PASSAGES = ["Green tea and black tea come from one plant.", BRIDGE, "A bridge is a game for four players."]
KETTLE = """# The Büro kettle

| Model | Volume | Price |
|---|---|---|
| K1 | 1.2 litres | €30 |
| K2 | 1.7 litres | €45 |

## Descaling

1. Fill the kettle with water and **vinegar**.
2. Boil it, and wait an hour.
3. Rinse it twice.

## Colours

The kettle comes in these colours:

- red
- slate grey

The kettle is not safe in a dishwasher. See the [manual](https://example.com/k2).
"""
KINDS = {
    "What is the price of the K2?": "phrase",
    "Is the kettle safe in a dishwasher?": "yes_no",
    "How do I descale the kettle?": "passage",
    "List the colours of the kettle.": "list",
    "What is the volume of the K1, and what is the price of the K2?": "list",
}
DOCUMENTS = {
    "bridge.md": f"# The Øresund Bridge\n\n{BRIDGE}\n",
    "tea.txt": PASSAGES[0],
    "kettle.md": KETTLE,
}
LEASES = ["The notice period is three months.", "The notice period is six weeks."]


@pytest.fixture(scope="module")
def indexed(grounded_repository, tmp_path_factory):
    copy = shutil.copytree(grounded_repository, tmp_path_factory.mktemp("indexed") / "repository")
    index_into(copy, DOCUMENTS)
    return copy


@pytest.fixture(scope="module")
def server(indexed):
    with Server(indexed) as running:
        yield running


@pytest.fixture(scope="module")
def reader(indexed):
    with Reader(indexed, threads=1) as opened:
        yield opened


def on_every_route(callers, *asked, **options):
    """The one answer that they all give, whole and streamed."""
    first, *others = [
        answer
        for one in callers
        for answer in (one.ask(*asked, **options), [*one.stream(*asked, **options)][-1])
    ]
    assert others == [first] * len(others)
    return first


def test_a_question_with_no_context_is_answered_from_the_index(reader, client, grpc_client):
    answer = on_every_route((reader, client, grpc_client), "When did the bridge open?")
    assert (answer.text_output, answer.document, answer.calibrated) == ("July 2000", "bridge.md", True)
    assert "line 3" in answer.location and answer.confidence > answer.threshold > 0
    passage, start, end = answer.quote_source
    assert json.loads(answer.retrieved[passage])["text"][start:end] == answer.quote
    assert max(answer.passage_scores) == answer.passage_scores[passage]
    assert len(answer.passage_scores) == len(answer.retrieved)
    index = client.describe()["index"]
    assert index == reader.describe()["index"]
    assert (index["index_id"], set(index["files"])) == (answer.index_id, set(DOCUMENTS))


@pytest.mark.parametrize("context", [[], LEASES[:1]])
def test_a_question_with_context_never_is(reader, client, grpc_client, context):
    answer = on_every_route((reader, client, grpc_client), "When did the bridge open?", context)
    assert (answer.text_output, answer.retrieved, answer.index_id, answer.document) == ("", (), "", "")
    assert len(answer.passage_scores) == len(context)


def test_titles_tell_passages_apart_in_ragged_rows(reader, client, grpc_client):
    question, titles = "What is the notice period of the garage lease?", ["Office lease", "Garage lease"]
    alone = on_every_route((reader, client, grpc_client), question, LEASES, titles=titles)
    assert (alone.text_output, alone.source) == ("six weeks", (1, 21, 30))
    rows = [question] * 3, [LEASES, LEASES[:1], [*LEASES, BRIDGE]]
    answers = client.ask_many(*rows, titles=[titles, None, titles[::-1]])
    assert answers == reader.ask_many(*rows, titles=[titles, None, titles[::-1]])
    assert (answers[0], answers[2].text_output) == (alone, "three months")
    assert [len(answer.passage_scores) for answer in answers] == [2, 1, 3]


@pytest.mark.parametrize("route", ["rag_pipeline/generate", "rag_pipeline_stream/generate_stream"])
def test_the_log_traces_an_answer_and_holds_no_text(server, http, route):
    def logged(question):
        body = {
            "id": f"{route} {question}"[:45],
            "text_input": question,
            "parameters": {"X-Request-Id": "r-17"},
        }
        http.post(f"/{route}", json=body)
        lines = wait_until(
            lambda: [line for line in server.log_text().splitlines() if f'"{body["id"]}"' in line]
        )
        return json.loads(lines[0])

    line = logged("When did the bridge open?")
    assert (line["event"], line["x_request_id"], line["document"]) == ("answered", "r-17", "bridge.md")
    assert line["confidence"] > line["threshold"] and line["passages_read"] and line["index_id"]
    assert "July" not in str(line) and "resund" not in str(line)
    assert logged("").items() >= {"event": "refused", "x_request_id": "r-17"}.items()


def test_the_metrics_name_the_index_and_the_reranker(server, reader):
    metrics = httpx.get(server.metrics_url, trust_env=False).text
    assert f'rag_index_info{{index_id="{reader.describe()["index"]["index_id"]}"}} 1' in metrics
    assert 'reranker="cross-encoder/' in metrics


@pytest.mark.acceptance
def test_a_plain_tritonserver_answers_from_the_index(indexed, reader, tmp_path):
    """As in a user's own deployment: no front, and none of the launcher's arguments."""
    command, variables = embedded.prepare(tmp_path)
    options = ["--allow-grpc=false", "--allow-metrics=false", "--disable-auto-complete-config"]
    options += [
        f"--model-repository={indexed}",
        "--http-address=127.0.0.1",
        f"--http-port={(port := free_port())}",
    ]
    with Running(*options, command=command, env=variables) as plain, Client(f"127.0.0.1:{port}") as client:
        plain.wait_for("Started HTTPService")
        try:
            assert on_every_route((reader, client), "When did the bridge open?").document == "bridge.md"
        finally:
            plain.process.terminate()
            plain.exit_status()


def test_a_damaged_index_is_refused_at_load(indexed, tmp_path):
    copy = shutil.copytree(
        indexed, tmp_path / "copy", copy_function=os.link, ignore=shutil.ignore_patterns("index")
    )
    flip_bit(shutil.copytree(indexed / INDEX_PATH, copy / INDEX_PATH) / DATABASE)
    with pytest.raises(BundleError, match=r"is damaged: passages\.sqlite"):
        Reader(copy)


def test_it_reads_the_right_passage_and_withholds_what_no_passage_holds(client):
    found = client.ask("when did the øresund bridge open", PASSAGES)
    assert (found.text_output, found.passages_read, found.source[0]) == ("July 2000", (1,), 1)
    withheld = client.ask("Who wrote Hamlet?", PASSAGES)
    assert (withheld.status, withheld.method, withheld.text_output) == ("no_answer", "low_confidence", "")
    assert withheld.confidence < 0.3 < 0.7 < found.confidence
    assert client.ask("Who wrote Hamlet?", PASSAGES, min_confidence=0).text_output == withheld.raw_output


def test_the_bits_are_the_same_alone_under_load_streamed_and_in_process(client, grpc_client, reader):
    requests = [
        *(Request(question, min_confidence=0.0) for question in KINDS),  # from the index
        *(Request(question, (BRIDGE, KETTLE), titles=("Bridges", "Guide")) for question in KINDS),
        *mixed_requests(own_questions(), 8),
    ]
    alone = [ask(reader, request) for request in requests]
    assert [answer.answer_type for answer in alone[: len(KINDS)]] == list(KINDS.values())
    assert all(answer.text_output and answer.quote for answer in alone[: len(KINDS)])
    ways = list(itertools.product((ask, ask_streamed), (reader, client, grpc_client)))
    # Each type of answer takes every way, over its two requests.
    turns = [(at, *way) for at in range(len(requests)) for way in ways[at % 2 :: 2]]
    loaded = concurrently(lambda turn: turn[1](turn[2], requests[turn[0]]), turns, 16)
    assert loaded == [alone[at] for at, *_ in turns]


def test_the_bundle_has_the_shipped_fit_and_counts_as_the_preset(grounded_repository):
    contract = open_bundle(grounded_repository / BUNDLE_PATH).contract
    assert contract.confidence.weights_by_type == shipped_fits()[contract.confidence.fitted_for].weights
    assert run("verify", grounded_repository, "--contract", "grounded").returncode == 0
