"""The same inputs give the same bytes, and a calibration cache gives its engines again."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from build_engines.build import build
from build_engines.calibration.cache import Calibrated, read_cache
from build_engines.reporter import Notes
from rag_evaluation.question_sets import default_questions
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.errors import BadInputError
from tests.support.building import arguments, contents, edit_json, quick_options, write_contract
from tests.support.commands import run
from tests.support.question_files import write_questions


@pytest.fixture
def cache(first, tmp_path):
    return shutil.copy(first.out / BUNDLE_PATH / "calibration.cache", tmp_path / "kept.cache")


@pytest.mark.parametrize(("seed", "threads"), [("1", "1"), ("2", "3")])
def test_another_folder_hash_seed_locale_and_thread_count_give_the_same_bytes(first, tmp_path, seed, threads):
    options = quick_options(tmp_path / "else where é")
    variables = {"PYTHONHASHSEED": seed, "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    variables |= dict.fromkeys(("RAG_PIPELINE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    result = run(*arguments(options), env=variables, cwd=tmp_path)
    assert result.stdout == read_manifest(first.out / BUNDLE_PATH).bundle_id + "\n", result.stderr
    assert contents(options.out) == contents(first.out)


def test_a_bundle_holds_no_path_and_none_of_the_users_questions(tmp_path):
    options = quick_options(tmp_path)
    for path in (options.calibration, options.evaluation):
        write_questions(
            path, [dataclasses.replace(default_questions(path.stem)[0], question="Confidential?")]
        )
    build(options)
    everything = b"".join(path.read_bytes() for path in options.out.rglob("*") if path.is_file())
    assert tmp_path.name.encode() not in everything and b"Confidential" not in everything


def test_the_manifest_says_what_the_bundle_was_made_from(first):
    manifest = read_manifest(first.out / BUNDLE_PATH)
    on_disk = contents(first.out / BUNDLE_PATH)
    assert manifest.files == {name: digest for name, digest in on_disk.items() if name != "manifest.json"}
    assert manifest.source.weight_files.items() <= contents(first.out.with_name("model")).items()
    assert (manifest.calibration.questions, manifest.accuracy.questions) == (3, 3)
    assert manifest.libraries["numpy"] == np.__version__ and "cpu_class" in manifest.platform
    assert "smoothing" in manifest.recipe and "timing.cache" not in on_disk


def test_a_cache_skips_calibration_and_gives_every_file_again(first, again, cache, tmp_path, monkeypatch):
    monkeypatch.delattr("build_engines.components.t5.calibrate")
    # As an editor on Windows would save it.
    cache.write_text(
        json.dumps(json.loads(cache.read_bytes()), indent=1), encoding="utf-8-sig", newline="\r\n"
    )
    build(again(out=tmp_path / "new", calibration=None, calibration_cache=cache))
    assert contents(tmp_path / "new") == contents(first.out)


def test_a_cache_keeps_the_engines_under_another_prompt(first, again, copy, tmp_path):
    contract = write_contract(tmp_path / "other.toml", '[prompt]\ntemplate = "{question} {context}"')
    own_cache = copy / BUNDLE_PATH / "calibration.cache"
    bundle_id = build(again(contract=contract, calibration=None, calibration_cache=own_cache))
    before, after = (read_manifest(root / BUNDLE_PATH) for root in (first.out, copy))
    assert after.files["weights.bin"] == before.files["weights.bin"] and bundle_id != before.bundle_id


def test_other_questions_give_other_engines(first, again, copy, tmp_path):
    build(again(calibration=write_questions(tmp_path / "own.jsonl", default_questions("calibration")[3:6])))
    before, after = (read_manifest(root / BUNDLE_PATH) for root in (first.out, copy))
    assert after.files["weights.bin"] != before.files["weights.bin"]
    assert after.calibration.data_sha256 != before.calibration.data_sha256
    assert after.source == before.source


def test_a_cache_from_other_weights_is_refused(first, second, again, copy, cache):
    with pytest.raises(BadInputError, match="made from other weights"):
        build(again(model=second.model, calibration_cache=cache))
    assert contents(copy) == contents(first.out)


def test_a_cache_from_other_questions_than_those_named_is_refused(first, again, cache):
    with pytest.raises(BadInputError, match="made from other questions"):
        build(again(calibration=first.evaluation, calibration_cache=cache))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda cache: cache["recipe"].update(smoothing=0.9), "another recipe .smoothing was 0.9"),
        (lambda cache: cache.update(format_version=99), "format_version 99, newer"),
        (lambda cache: next(iter(cache["statistics"].values())).reverse(), "was changed"),
        (lambda cache: cache["statistics"].popitem(), "was changed"),
        (lambda cache: cache.pop("data"), "not a whole calibration cache"),
    ],
)
def test_a_changed_cache_is_refused(again, cache, edit, message):
    edit_json(cache, edit)
    with pytest.raises(BadInputError, match=message):
        build(again(calibration_cache=cache))


def test_the_gate_stays_apart_from_the_questions_behind_a_cache(first, again, cache):
    with pytest.raises(BadInputError, match="are calibration questions too"):
        build(
            again(calibration=None, calibration_cache=cache, evaluation=first.calibration), reporter=Notes()
        )


@given(arrays(np.float32, 20, elements=st.floats(min_value=0, allow_infinity=False, width=32)))
def test_the_text_of_a_cache_keeps_every_bit(first, tmp_path_factory, values):
    cache = read_cache(first.out / BUNDLE_PATH / "calibration.cache")
    path = tmp_path_factory.getbasetemp() / "round-trip.cache"
    path.write_bytes(
        dataclasses.replace(cache, components={"t5": Calibrated("0" * 64, {"tensor": values})}).to_bytes()
    )
    assert read_cache(path).components["t5"].statistics["tensor"].tobytes() == values.tobytes()
