"""A bundle with a reranker: how it is built, what its id covers, and what a load refuses."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from build_engines.build import build
from build_engines.calibration.cache import read_cache
from build_engines.gate import bert as gate
from build_engines.reporter import Notes
from rag_generator.bundle.golden_check import check_golden
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle, read_manifest
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.errors import BadInputError, BundleError
from rag_pipeline.verification import verify_repository
from tests.support.building import as_fp32, edit_json, flip_bit, reseal, write_contract
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker

CACHE = BUNDLE_PATH / "calibration.cache"


def with_tiny_reranker(options, folder, **model):
    section = reranker_section(write_tiny_reranker(folder / "cross-encoder", **model))
    return replace(options, out=folder / "out", contract=write_contract(folder / "contract.toml", section))


@pytest.fixture(scope="module")
def ranked(first, tmp_path_factory):
    """As `first`, with a reranker."""
    build(options := with_tiny_reranker(first, tmp_path_factory.mktemp("ranked")))
    return options


def id_of(options):
    return read_manifest(options.out / BUNDLE_PATH).bundle_id


def test_only_a_bundle_with_a_reranker_is_format_2(first, ranked):
    plain, bundle = open_bundle(first.out / BUNDLE_PATH), open_bundle(ranked.out / BUNDLE_PATH)
    assert (plain.manifest.format_version, plain.reranker, plain.components) == (1, None, [plain.t5])
    assert not any(b"reranker" in path.read_bytes() for path in plain.folder.iterdir())
    record = bundle.manifest.reranker
    assert (bundle.manifest.format_version, record.model, record.revision) == (2, None, None)
    assert 0 < record.accuracy.error < record.accuracy.max_error
    with closing(bundle.reranker.open(2)) as reranker:
        assert reranker.runs_on.startswith("kernels")
        assert check_golden(bundle, bundle.reranker, reranker, require_same_bits=True).warning is None


def test_a_bundle_holds_no_path_so_a_moved_reranker_gives_the_same_id(ranked, tmp_path):
    files = [path for path in ranked.out.rglob("*") if path.is_file()]
    assert not any(str(ranked.out.parent.name).encode() in path.read_bytes() for path in files)
    moved, notes = (
        replace(with_tiny_reranker(ranked, tmp_path), out=shutil.copytree(ranked.out, tmp_path / "out")),
        Notes(),
    )
    assert build(moved, reporter=notes) == id_of(ranked)
    assert "up to date" in notes.notes[-1]
    assert verify_repository(moved.out, moved.contract, notes).bundle_id == id_of(ranked)
    assert "The reranker's golden scores match bit for bit." in notes.notes

    write_tiny_reranker(tmp_path / "cross-encoder", seed=1)
    with pytest.raises(BundleError, match=r"reading\.reranker is '\(a folder\)' in the bundle"):
        verify_repository(moved.out, moved.contract, notes)
    with pytest.raises(BadInputError, match="made from other weights of the reranker"):
        build(replace(moved, calibration_cache=ranked.out / CACHE))
    assert build(moved) != id_of(ranked)


def test_the_cache_alone_gives_the_id_again_and_a_change_to_it_is_seen(ranked, tmp_path):
    again = replace(ranked, out=tmp_path / "out", calibration=None, calibration_cache=ranked.out / CACHE)
    assert build(again) == id_of(ranked)
    assert (again.out / CACHE).read_bytes() == (ranked.out / CACHE).read_bytes()

    cache, other = read_cache(ranked.out / CACHE), tmp_path / "other.cache"
    cache.components["reranker"].statistics["pooler"][0] *= 4
    other.write_bytes(cache.to_bytes())
    assert build(replace(again, calibration_cache=other)) != id_of(ranked)
    edit_json(other, lambda fields: fields["reranker_statistics"]["pooler"].reverse())
    with pytest.raises(BadInputError, match="changed after it was written"):
        read_cache(other)


def test_caches_with_and_without_a_reranker_serve_both_kinds_of_build(first, ranked, tmp_path):
    notes = Notes()
    assert build(
        replace(ranked, out=tmp_path / "a", calibration_cache=first.out / CACHE), reporter=notes
    ) == id_of(ranked)
    assert any("the reranker, so it is calibrated now" in note for note in notes.notes)
    assert build(replace(first, out=tmp_path / "b", calibration_cache=ranked.out / CACHE)) == id_of(first)
    assert list(read_cache(tmp_path / "b" / CACHE).components) == ["t5"]


def test_an_fp32_bundle_has_an_fp32_reranker(ranked, tmp_path):
    build(as_fp32(ranked, out=tmp_path / "out"))
    manifest = verify_repository(tmp_path / "out", None, Notes())
    assert (manifest.reranker.accuracy, manifest.reranker.statistics_sha256) == (None, None)
    assert open_engine_files(tmp_path / "out" / BUNDLE_PATH / "reranker").precision == "fp32"


def other_bias(folder):
    flip_bit(
        folder / "reranker/weights.bin",
        open_engine_files(folder / "reranker").tensors["classifier.bias"]["offset"] + 2,
    )


def cased(folder):
    edit_json(folder / "reranker/tokenizer.json", lambda fields: fields["normalizer"].update(lowercase=False))


@pytest.mark.parametrize(
    ("damage", "is_resealed", "message"),
    [
        (other_bias, False, r"reranker/weights\.bin has the SHA-256"),
        (lambda folder: shutil.rmtree(folder / "reranker"), False, r"reranker/tokenizer\.json is missing"),
        (other_bias, True, "reranker's golden scores .* the engines give other bits"),
        (cased, True, r"reranker/tokenizer\.json gives the ids"),
        (
            lambda folder: edit_json(folder / "golden.json", lambda x: x.pop("reranker")),
            True,
            "lacks the reranker",
        ),
        (
            lambda folder: edit_json(folder / "manifest.json", lambda x: x.pop("reranker")),
            True,
            "lacks the reranker",
        ),
    ],
)
def test_damage_is_named(ranked, tmp_path, damage, is_resealed, message):
    copy = shutil.copytree(ranked.out, tmp_path / "copy")
    damage(copy / BUNDLE_PATH)
    if is_resealed:
        reseal(copy)
    with pytest.raises(BundleError, match=message):
        verify_repository(copy, None, Notes())


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_another_platform_may_give_near_scores_only_in_fp32(precision, ranked, tmp_path):
    shutil.copytree(ranked.out, tmp_path / "copy")
    if precision == "fp32":
        build(as_fp32(ranked, out=tmp_path / "copy"))
    folder = tmp_path / "copy" / BUNDLE_PATH
    recorded = (folder / "golden.json").read_bytes()

    def verdict(shift, require_same_bits):
        golden = json.loads(recorded)
        golden["reranker"]["platform"]["cpu_class"] = "another"
        golden["reranker"]["scores"][0]["score"] += shift
        (folder / "golden.json").write_text(json.dumps(golden), encoding="utf-8")
        reseal(tmp_path / "copy")
        with closing((bundle := open_bundle(folder)).reranker.open(1)) as reranker:
            return check_golden(bundle, bundle.reranker, reranker, require_same_bits)

    if precision == "int8":
        with pytest.raises(BundleError, match=r"golden scores .* INT8 gives the same bits on every CPU"):
            verdict(0.001, False)
        return
    assert "golden scores (cpu_class was 'another'" in verdict(0.001, False).warning
    with pytest.raises(BundleError, match="require_same_bits is set"):
        verdict(0.001, True)
    with pytest.raises(BundleError, match="allowed on another platform"):
        verdict(5, False)


def test_statistics_that_ruin_the_scores_fail_the_gate_and_replace_nothing(ranked, tmp_path):
    cache = read_cache(ranked.out / CACHE)
    for peaks in cache.components["reranker"].statistics.values():
        peaks[0] = 1e9
    (tmp_path / "bad.cache").write_bytes(cache.to_bytes())
    options = replace(
        ranked, out=shutil.copytree(ranked.out, tmp_path / "out"), calibration_cache=tmp_path / "bad.cache"
    )
    with pytest.raises(BundleError, match="reranker's accuracy gate failed"):
        build(options)
    assert id_of(options) == id_of(ranked)


def test_the_gate_measures_against_the_spread_of_the_scores():
    fp32 = [[5.0, -5.0], [-5.0, 5.0]]
    accuracy = gate.measure(fp32, np.add(fp32, [[0, 0], [12, 0]]).tolist(), max_loss=0)
    assert (accuracy.same_best, accuracy.spread, accuracy.error, accuracy.max_error) == (0.5, 5, 6, 0.5)
    assert gate.measure(fp32, fp32, max_loss=40).max_error == 2
