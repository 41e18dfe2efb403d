"""Servers that cannot be started here: a real one's description, changed as theirs would be."""

import copy
import json

import numpy as np
import pytest

from rag_pipeline.cli.slots import open_slot
from rag_pipeline.client import Client
from rag_pipeline.rollout.causes import causes_of, compare_facts
from rag_pipeline.rollout.check import check
from rag_pipeline.rollout.description import Description

OTHER = "f" * 64
PLAN = {"manifest/files/weights.bin": OTHER}  # other engine bytes


@pytest.fixture(scope="module")
def described(blue):
    with Client(blue.url) as client:
        inputs = {"text_input": np.array([[b"?"]], dtype=object), "describe": np.array([[True]])}
        return json.loads(client.transport.infer("rag_t5", inputs, ["description"])["description"][0, 0])


def changed(description, changes):
    description = copy.deepcopy(description)
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
        place = description
        for key in parents:
            place = place[key]
        place[last] = value
    return Description.model_validate(description)


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({"runtime/platform/cpu_class": "aarch64 asimd"}, ["platform"]),
        ({"runtime/libraries/tokenizers": "0.1"}, ["versions"]),
        (
            {"manifest/target": "tensorrt", "runtime/platform": {"gpu": "L4", "cuda": "13"}, **PLAN},
            ["platform"],
        ),
        ({"manifest/files/timing.cache": OTHER, **PLAN}, ["timing_cache"]),
        ({"manifest/files/timing.cache": OTHER}, []),
        ({"manifest/recipe/smoothing": 0.7, **PLAN}, ["precision"]),
        ({"manifest/product_version": "0.0.1", **PLAN}, ["versions"]),
        ({"manifest/product_version": "0.0.1"}, []),
        ({"manifest/source/model": "a/mirror"}, []),
        ({"manifest/calibration/statistics_sha256": OTHER, **PLAN}, ["calibration"]),
        (
            {
                "manifest/calibration/statistics_sha256": OTHER,
                "manifest/source/weights_sha256": OTHER,
                **PLAN,
            },
            ["weights"],
        ),
        (
            {"manifest/calibration/statistics_sha256": OTHER, "manifest/calibration/data_sha256": OTHER}
            | {"manifest/source/weights_sha256": OTHER, "contract/fallback/beam_width": 1, **PLAN},
            ["weights", "calibration", "contract"],
        ),
        (
            {"format_version": 2, "news": [], "runtime/product_version": "9.0", "runtime/news": 1}
            | {"contract/news": {"key": 1}, "runtime/environment/NEW": "1", "runtime/platform/new": "1"},
            ["versions"],
        ),
    ],
)
def test_causes_are_what_differs_and_not_its_consequences(described, changes, causes):
    blue, green = changed(described, {}), changed(described, changes)
    assert causes_of(compare_facts(blue, green)) == causes_of(compare_facts(green, blue)) == causes


ELSEWHERE = {"golden/platform/cpu_class": "aarch64 asimd"}
EARLIER = {"golden/product_version": "0.0.1"}


@pytest.mark.parametrize(
    ("changes", "subject", "outcome"),
    [
        ({"golden/probes/0/ids": [5, 6]}, "tokenizer", "failed"),
        ({"golden/answers/1/input_ids/2": 0}, "tokenizer", "failed"),
        ({"golden/logits/digest": OTHER}, "golden logits", "failed"),
        (
            {"golden/logits/digest": OTHER, "runtime/golden_warning": "Near.", **ELSEWHERE},
            "golden logits",
            "warning",
        ),
        ({"golden/answers/0/logits_digest": "v1:0"}, "golden answers", "failed"),
        ({"golden/answers/0/logits_digest": "v1:0", **EARLIER}, "golden answers", "warning"),
        ({"golden/answers/0/text_output": "Paris", **EARLIER}, "golden answers", "failed"),
        ({"golden/answers/0/status": "other", **ELSEWHERE}, "golden answers", "failed"),
    ],
)
def test_check_holds_a_server_to_what_was_recorded(blue, described, changes, subject, outcome):
    with open_slot("server", blue.url, None, None, 120) as slot:
        two = {"golden/answers": copy.deepcopy(described["golden"]["answers"][:2])}
        slot.probe = lambda: changed(described, two | changes)
        report = check(slot)
    assert {item.subject: item.outcome for item in report.findings if item.outcome != "ok"} == {
        subject: outcome
    }
    assert report.exit_status == (outcome == "failed")


def test_a_release_that_changes_golden_answers_gets_them_all_named_and_a_remedy(blue, described):
    changes = {f"golden/answers/{n}/text_output": f"Paris {n}" for n in range(5)}
    with open_slot("server", blue.url, None, None, 120) as slot:
        slot.probe = lambda: changed(described, changes | EARLIER)
        (detail,) = (item.detail for item in check(slot).findings if item.outcome == "failed")
    for number, recorded in enumerate(described["golden"]["answers"][:5]):
        assert repr(recorded["question"]) in detail and f"Paris {number}" in detail
    assert "Release 0.0.1 recorded them" in detail and "build --force" in detail
