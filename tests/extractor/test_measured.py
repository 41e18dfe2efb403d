"""The promises on real models' outputs."""

import json

import pytest

from benchmarks.extraction import accuracy, is_held_out, ours
from extractor import Contract, extract
from tests.support.extraction import extracted, streamed
from tests.support.needs import data_file, data_rows


@pytest.mark.parametrize("pick", ["first", "last"])
def test_every_fault_case(pick):
    for case in data_rows("extraction-cases.jsonl"):
        chunks = (
            case.get("chunks") or [bytes.fromhex(data) for data in case.get("chunks_hex", [])] or case["text"]
        )
        contract = Contract(case["delimiters"], case.get("stop", []), pick=pick)
        pieces, result = streamed(chunks, contract, case.get("prompt"), case.get("finish_reason", "stop"))
        if case["expected"] is None:
            assert result.status != "ok", case["kind"]
        else:
            assert ("".join(pieces), result.status) == (case["expected"], case.get("status", "ok")), case[
                "kind"
            ]


@pytest.mark.parametrize("held_out", [False, True])
def test_accuracy_on_each_half(held_out):
    rows = [row for row in data_rows("generations.jsonl") if is_held_out(row) == held_out]
    shares = {group: right / total for group, (right, total) in accuracy(ours, rows).items()}
    assert shares["rule-labelled"] >= 0.99
    assert shares["model-labelled"] >= 0.80
    assert shares["ok"] >= 0.97


def test_ok_can_be_believed():
    counts = accuracy(ours, data_rows("generations.jsonl"))
    assert counts["ok"][0] / counts["ok"][1] >= 0.995
    assert counts["rule-labelled"][0] + counts["model-labelled"][0] >= 2135


def test_real_outputs_stream_as_they_extract():
    contract = Contract(pick="first")
    for row in data_rows("generations.jsonl")[::3]:
        text, prompt = row["text"], row.get("prompt")
        pieces, result = streamed([text[at : at + 4] for at in range(0, len(text), 4)], contract, prompt)
        assert result == extract(text, contract, prompt), row["id"]
        assert "".join(pieces) == (result.answer or ""), row["id"]


@pytest.mark.parametrize("pick", ["first", "last"])
@pytest.mark.parametrize("name", ["extraction", "extraction-2"])
def test_every_case_of_reasoning_models_and_rag_answers(name, pick):
    for case in map(json.loads, data_file(f"../cases/{name}.jsonl").read_bytes().splitlines()):
        result = extracted(case["text"], Contract(case.get("delimiters", Contract().delimiters), pick=pick))
        if parts := case.get("expected_parts"):
            assert all(part in result.answer for part in parts), case["kind"]
        else:
            right = (case["expected"], *case.get("also", ()))
            assert (result.answer if result.status == "ok" else None) in right, case["kind"]
