"""The series on Triton's metrics port, and the log, after real traffic."""

import json
import re

import httpx
import pytest

from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import BadInputError
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from tests.support.commands import wait_until
from tests.support.needs import ROOT
from tests.support.rollouts import SMALL, metrics_of, run

QUESTION, PASSAGE = "Who keeps the lighthouse?", "The lighthouse is kept by Marguerite Okonkwo."


def total(metrics, name, **labels):
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    return sum(v for key, v in metrics.items() if key.split("{")[0] == name and all(w in key for w in wanted))


def growth(server, traffic):
    before = metrics_of(server)
    with Client(server.url) as client:
        traffic(client)
    after = metrics_of(server)
    return {key: value - before.get(key, 0) for key, value in after.items() if value != before.get(key, 0)}


def generate(server, request_id, **fields):
    body = {"id": request_id, "text_input": QUESTION, "context": PASSAGE, **fields}
    return httpx.post(
        f"{server.url}/v2/models/rag_pipeline/generate", json=body, trust_env=False, timeout=120
    ).json()


def logged(server, request_id):
    def events():
        lines = [json.loads(line) for line in server.log_text().splitlines() if line.startswith('{"time"')]
        return [line for line in lines if line.get("request_id") == request_id]

    wait_until(events)
    return events()[0]


def test_each_outcome_is_counted_once_and_in_its_place(server):
    answers = []

    def traffic(client):
        answers.extend(
            client.ask_many([QUESTION] * 2, [PASSAGE, [PASSAGE, *(f"Wave {n} breaks." for n in range(300))]])
        )
        answers.append(list(client.stream(QUESTION, PASSAGE))[-1])
        answers.append(client.ask(QUESTION, PASSAGE, max_tokens=1))
        answers.append(client.ask(QUESTION, []))
        with pytest.raises(BadInputError):
            client.ask(QUESTION, PASSAGE, beam_width=99)

    grown = growth(server, traffic)
    assert [answer.status for answer in answers] == ["ok", "ok", "ok", "truncated", "no_answer"]
    assert total(grown, "answer_extraction_success_total") == 3
    assert total(grown, "answer_extraction_failure_total") == 1  # the empty retrieval is neither
    assert total(grown, "answer_extraction_results_total", status="no_answer", method="empty_context") == 1
    assert (
        total(grown, "rag_truncated_inputs_total") == sum(answer.input_truncated for answer in answers) == 1
    )
    assert total(grown, "rag_input_tokens_total") == sum(answer.num_input_tokens for answer in answers)
    assert total(grown, "rag_output_tokens_total") == sum(answer.num_output_tokens for answer in answers)
    assert total(grown, "rag_request_duration_seconds_count") == 5
    assert (
        total(grown, "rag_request_errors_total")
        == total(grown, "rag_request_errors_total", kind="bad_input")
        == 1
    )


def test_a_withheld_answer_is_counted_and_is_no_failure(server):
    answers = []

    def traffic(client):
        answers.append(client.ask(QUESTION, PASSAGE))
        answers.append(client.ask(QUESTION, PASSAGE, min_confidence=1.0))
        answers.append(list(client.stream(QUESTION, PASSAGE, min_confidence=1.0))[-1])
        client.ask(QUESTION, [])

    grown = growth(server, traffic)
    assert total(grown, "rag_withheld_answers_total") == 2
    assert total(grown, "rag_answer_confidence_count") == 3
    assert total(grown, "rag_answer_confidence_sum") == pytest.approx(3 * answers[0].confidence, abs=1e-3)
    assert total(grown, "answer_extraction_failure_total") == 0


@pytest.mark.parametrize(
    ("text", "failures"), [("Answer: unanswerable", 0), ("It may be Paris.", 1), ("", 1)]
)
def test_a_guess_and_an_empty_output_are_failures_but_an_abstention_is_not(blue, text, failures):
    url = f"{blue.url}/v2/models/answer_extractor/generate"
    grown = growth(
        blue, lambda _: httpx.post(url, json={"text_input": text}, trust_env=False).raise_for_status()
    )
    assert total(grown, "answer_extraction_results_total") == 1
    assert total(grown, "answer_extraction_failure_total") == failures
    assert total(grown, "answer_extraction_success_total") == 0


def test_the_gate_moves_no_series_that_could_page(blue, twin):
    def traffic(_):
        assert run("check", blue.url).returncode == 0
        assert run("compare", f"grpc://{blue.grpc_address}", twin.url, *SMALL).returncode == 0

    assert [key for key in growth(blue, traffic) if not key.startswith("nv_")] == ["rag_gate_rows_total"]


def test_a_new_replica_and_its_first_request(tiny):
    repository = tiny("retrying", contract='[extraction]\ndelimiters = ["Result:"]\nrequire_delimiter = true')
    with Server(repository, threads=1, env={"RAG_PIPELINE_LOG_LEVEL": "debug"}) as server:
        at_load = metrics_of(server)
        answer = generate(server, "first")
        after, event = metrics_of(server), logged(server, "first")

    bundle = open_bundle(repository / BUNDLE_PATH)
    identity = {"bundle_id": bundle.manifest.bundle_id, "golden_digest": bundle.golden.logits.digest}
    assert total(at_load, "rag_bundle_info", **identity) == 1
    assert total(after, "rag_beam_fallbacks_total") == 1
    assert event["raw_output"] == answer["raw_output"] != ""
    # Prometheus misses the first step of a counter that is born at 1.
    for file, metrics in (("alerts.yml", at_load), ("dashboard.json", after)):
        text = (ROOT / "docker" / "monitoring" / file).read_text(encoding="utf-8")
        read = set(re.findall(r"\(((?:rag|answer)_\w+)", text))
        assert read and read <= {series.split("{")[0] for series in metrics}


def test_the_log_has_the_request_id_and_none_of_the_text(server):
    request_id = 'order-17 "quoted"\n\x1b[2J'
    assert "Okonkwo" in generate(server, request_id)["text_output"]
    assert (
        logged(server, request_id).items() >= {"level": "info", "event": "answered", "status": "ok"}.items()
    )
    generate(server, "order-18", temperature=-1)
    assert logged(server, "order-18").items() >= {"level": "warning", "event": "refused"}.items()
    assert "Okonkwo" not in server.log_text() and QUESTION not in server.log_text()
