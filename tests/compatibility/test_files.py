"""Stores, contracts, calibration caches and resume files that the release wrote open whole."""

import dataclasses
import json
import shutil
import tomllib

import pytest

from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.checkpoint.t5_config import T5Config
from build_engines.inputs import load_contract
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.compatibility.observing import broken
from tests.compatibility.record_0_1_0 import REPOSITORIES, SAVED_FORMATS, build_arguments
from tests.compatibility.resuming import assert_resumed
from tests.support.building import contents
from tests.support.rollouts import run


@pytest.mark.parametrize("name", REPOSITORIES)
def test_the_same_inputs_and_cache_give_the_same_id(name, written, recorded, tmp_path):
    cache = written / name / BUNDLE_PATH / "calibration.cache"
    more = ["--calibration-cache", cache] if name.endswith("int8") else []
    result = run(*build_arguments(written, name), *more, "--out", tmp_path)
    assert (result.returncode, result.stdout.strip()) == (0, recorded["ids"][name]), result.stderr
    assert read_manifest(tmp_path / BUNDLE_PATH).format_version == 1


@pytest.mark.parametrize("name", REPOSITORIES)
def test_a_released_repository_is_verified_and_needs_no_rebuild(name, written, recorded, tmp_path):
    copy = shutil.copytree(written / name, tmp_path / "copy")
    result = run("verify", copy, "--contract", written / f"{name.partition('-')[0]}.toml")
    assert result.returncode == 0, result.stderr
    result = run(*build_arguments(written, name), "--out", copy)
    assert result.stdout.strip() == recorded["ids"][name] and "is up to date" in result.stderr


@pytest.mark.parametrize("name", REPOSITORIES)
def test_a_released_store_gives_its_bundles_and_takes_them_again(name, written, recorded, tmp_path):
    store = shutil.copytree(written / "store", tmp_path / "store")
    assert run("pull", store, recorded["ids"][name], "--out", tmp_path / "out").returncode == 0
    assert contents(tmp_path / "out" / BUNDLE_PATH) == contents(written / name / BUNDLE_PATH)
    assert run("push", tmp_path / "out", store).stdout.strip() == recorded["ids"][name]
    assert contents(store) == contents(written / "store")


def test_the_default_build_has_the_released_inputs(repository, fp32_repository, recorded):
    expected = recorded["default_model"]
    cache = json.loads((repository / BUNDLE_PATH / "calibration.cache").read_bytes())
    assert broken(expected["cache"], cache) == []
    assert broken(expected["files"], read_manifest(repository / BUNDLE_PATH).files) == []
    assert read_manifest(fp32_repository / BUNDLE_PATH).bundle_id == expected["fp32_id"]


def test_a_new_config_field_at_its_default_leaves_the_weights_hash(written):
    checkpoint = open_checkpoint(str(written / "wide"))
    fields = {field.name: getattr(checkpoint.config, field.name) for field in dataclasses.fields(T5Config)}
    later = dataclasses.make_dataclass("Later", [("new", int, 0)], bases=(T5Config,), frozen=True)
    at_default, changed = (
        dataclasses.replace(checkpoint, config=later(**fields, new=value)).weights_sha256()
        for value in (0, 1)
    )
    assert at_default == read_manifest(written / "wide-int8" / BUNDLE_PATH).source.weights_sha256 != changed


@pytest.mark.parametrize("name", ["wide-int8", "narrow-fp32"])
def test_a_stored_contract_is_written_back_byte_for_byte(name, written):
    stored = written / name / BUNDLE_PATH / "contract.toml"
    assert load_contract(str(stored)).to_toml() == stored.read_text(encoding="utf-8")


@pytest.mark.parametrize("preset", ["direct", "reasoned"])
def test_the_presets_mean_what_they_meant(preset, written):
    released = written / "presets" / f"{preset}.toml"
    assert load_contract(str(released)) == load_contract(preset)
    assert broken(tomllib.loads(released.read_text(encoding="utf-8")), load_contract(preset).to_dict()) == []


@pytest.mark.parametrize("suffix", SAVED_FORMATS)
def test_a_batch_that_the_release_began_is_resumed(suffix, written, upgraded, tmp_path):
    assert_resumed(
        written / "saved" / f"answers.{suffix}", written / "questions.jsonl", upgraded.url, tmp_path
    )
