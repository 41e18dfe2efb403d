"""What release 0.2.0 stored, with a reranker and a confidence, opens whole and answers as it did."""

import json
import shutil

import pytest

from build_engines.inputs import load_contract
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.compatibility import observing
from tests.compatibility.record_0_1_0 import ANY_SHARE, HERE, SAVED_FORMATS, extract
from tests.compatibility.record_0_2_0 import REQUESTS, VERSION, build_arguments
from tests.compatibility.resuming import assert_resumed
from tests.support.building import contents
from tests.support.commands import serving
from tests.support.rollouts import report_of, run

RECORDED = json.loads((HERE / f"{VERSION}.json").read_bytes())


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return extract(VERSION, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def served(stored):
    with serving(stored / "ranked") as server:
        yield server.ready()


def test_the_repository_as_it_was_written_gives_the_same_answers_and_passes_check(served):
    answers = {name: observing.generate(served, "rag_pipeline", one) for name, one in REQUESTS.items()}
    assert observing.broken(RECORDED["answers"], answers) == []
    found = report_of("check", served.url, "--bundle", RECORDED["id"], *ANY_SHARE)
    assert [item for item in found["findings"] if item["outcome"] != "ok"] == []


def test_its_cache_gives_its_id_again(written, stored, tmp_path):
    cache, arguments = (
        stored / "ranked" / BUNDLE_PATH / "calibration.cache",
        build_arguments(written, stored, tmp_path),
    )
    result = run(*arguments, "--calibration-cache", cache, "--out", tmp_path / "out")
    assert (result.returncode, result.stdout.strip()) == (0, RECORDED["id"]), result.stderr
    assert read_manifest(tmp_path / "out" / BUNDLE_PATH).format_version == 2
    result = run("verify", stored / "ranked", "--contract", tmp_path / "ranked.toml")
    assert result.returncode == 0, result.stderr


def test_its_store_upgrades_its_repository_and_takes_the_bundle_again(stored, tmp_path):
    store, out = (shutil.copytree(stored / name, tmp_path / name) for name in ("store", "ranked"))
    assert run("pull", store, RECORDED["id"], "--out", out).returncode == 0
    assert contents(out / BUNDLE_PATH) == contents(stored / "ranked" / BUNDLE_PATH)
    result = run("verify", out)
    assert result.returncode == 0 and "earlier release" not in result.stderr, result.stderr
    assert run("push", out, store).stdout.strip() == RECORDED["id"]
    assert contents(store) == contents(stored / "store")


def test_its_contracts_are_read_whole(stored):
    contract = stored / "ranked" / BUNDLE_PATH / "contract.toml"
    assert load_contract(str(contract)).to_toml() == contract.read_text(encoding="utf-8")
    for preset in ("direct", "reasoned"):
        assert load_contract(str(stored / "presets" / f"{preset}.toml")) == load_contract(preset)


@pytest.mark.parametrize("suffix", SAVED_FORMATS)
def test_a_batch_that_it_began_is_resumed(suffix, written, stored, served, tmp_path):
    assert_resumed(stored / "saved" / f"answers.{suffix}", written / "questions.jsonl", served.url, tmp_path)


@pytest.mark.acceptance
def test_compare_finds_the_same_bits_on_its_own_server(code_of, written, stored, served):
    questions = ("--input", written / "questions.jsonl", "--sample", "1", "--min-agreement", "1")
    with code_of(VERSION).serving(stored / "ranked") as blue:
        found = report_of("compare", blue.ready().url, served.url, *questions)
    assert (found["verdict"], found["causes"]) == ("accepted", ["versions"])
    assert all(mode["same_bits"] == mode["questions"] > 0 for mode in found["modes"])
