"""A rollout from the release to today's code, and back: each one's gate judges the other's server."""

import json

import pytest

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from tests.compatibility import observing
from tests.compatibility.record_0_1_0 import ANY_SHARE, VERSION
from tests.support import commands, rollouts
from tests.support.models import SMALL_DIRECT
from tests.support.needs import data_rows


def report(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_the_old_server_runs_the_released_code(old_server, upgraded, recorded):
    old, new = (observing.description(s)["runtime"]["product_version"] for s in (old_server, upgraded))
    assert old == VERSION != new
    # The version is only metadata, which today's code would report too. It could not hide its new metric.
    assert observing.broken(recorded["answers"]["wide-int8"], observing.answers(old_server)) == []
    with Client(upgraded.url) as client:
        client.ask("Who?", ["Nobody."])
    for server, is_new in ((old_server, False), (upgraded, True)):
        assert any("rag_answer_confidence" in series for series in rollouts.metrics_of(server)) == is_new


@pytest.mark.parametrize(
    ("gate", "which"),
    [
        ("new", "old_server"),
        ("new", "as_written"),
        pytest.param("old", "upgraded", marks=pytest.mark.acceptance),
    ],
)
def test_check_passes_the_other_release(gate, which, request, release, recorded):
    run, url = release.run if gate == "old" else rollouts.run, request.getfixturevalue(which).url
    found = report(run("check", url, "--bundle", recorded["ids"]["wide-int8"], *ANY_SHARE, "--json"))
    assert [item for item in found["findings"] if item["outcome"] != "ok"] == []
    assert observing.broken(recorded["json"]["check"], observing.outline(found)) == []


@pytest.mark.parametrize("gate", ["new", pytest.param("old", marks=pytest.mark.acceptance)])
def test_compare_finds_the_same_bits_and_names_the_version(
    gate, old_server, upgraded, release, written, recorded
):
    """Today's gate moves traffic forward, and the release's moves it back."""
    run, blue, green = (
        (rollouts.run, old_server, upgraded) if gate == "new" else (release.run, upgraded, old_server)
    )
    questions = ("--input", written / "questions.jsonl", "--sample", "1")
    found = report(run("compare", blue.url, green.url, *questions, "--min-agreement", "1", "--json"))
    assert (found["verdict"], found["causes"]) == ("accepted", ["versions"])
    assert all(mode["same_bits"] == mode["questions"] > 0 for mode in found["modes"])
    keys = recorded["json"]["compare"] | {"causes": ["str"], "min_agreement": "number"}
    assert observing.broken(keys, observing.outline(found)) == []


def test_ask_prints_the_released_keys_for_an_old_server(old_server, recorded):
    found = report(rollouts.run("ask", "Who?", "--url", old_server.url, "--json"))
    assert observing.broken(recorded["json"]["ask"], observing.outline(found)) == []


@pytest.mark.acceptance
def test_the_release_pulls_what_is_built_and_pushed_today(release, written, tmp_path):
    options = ("--model", written / "narrow", "--contract", written / "wide.toml", "--precision", "fp32")
    bundle_id = rollouts.run("build", *options, "--out", tmp_path / "built").stdout.strip()
    assert rollouts.run("push", tmp_path / "built", tmp_path / "store").returncode == 0
    for command in (("pull", tmp_path / "store", bundle_id, "--out"), ("verify",)):
        result = release.run(*command, tmp_path / "out")
        assert result.returncode == 0, result.stderr


@pytest.mark.acceptance
@pytest.mark.timeout(1800)
def test_flan_t5_small_keeps_its_id_and_its_bits(release, tmp_path):
    rows, old, new = data_rows("squad.jsonl", 100), tmp_path / "old", tmp_path / "new"
    released = release.run("build", "--out", old)
    assert released.returncode == 0, released.stderr
    cache = old / BUNDLE_PATH / "calibration.cache"
    assert (
        commands.run("build", *SMALL_DIRECT, "--calibration-cache", cache, "--out", new).stdout
        == released.stdout
    )

    def outputs(url):
        with Client(url) as client:
            answers = client.ask_many([row["question"] for row in rows], [row["context"] for row in rows])
        # A prompt that had to be cut follows the ranking, whose corrections reach every bundle.
        return [(a.text_output, a.status, a.score, a.logits_digest) for a in answers if not a.input_truncated]

    with release.serving(old) as blue, Server(old) as green:
        expected = outputs(blue.ready().url)
        assert len(expected) > 90 and outputs(green.url) == expected
        assert commands.run("check", blue.url).returncode == release.run("check", green.url).returncode == 0
