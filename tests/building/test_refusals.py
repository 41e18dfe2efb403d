"""Real damage to a bundle gets the same verdict from `verify` and from a server."""

import re

import numpy as np
import pytest

from build_engines.build import build
from build_engines.reporter import Notes
from rag_documents.manifest import INDEX_PATH
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.errors import BundleError, PipelineError
from rag_generator.hashing import hash_bytes
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService
from rag_pipeline import Reader
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from rag_pipeline.verification import verify_repository
from tests.support.building import as_fp32, contents, edit_json, flip_bit, reseal, write_contract
from tests.support.rollouts import run


def verify(repository, contract=None):
    notes = Notes()
    verify_repository(repository, contract, notes)
    return "\n".join(notes.notes)


def newer_format(folder):
    edit_json(folder / "manifest.json", lambda manifest: manifest.update(format_version=3, files=[]))


def another_delimiter_piece(folder):
    def respell(tokenizer):
        next(piece for piece in tokenizer["model"]["vocab"] if piece[0] == "▁Answer")[0] = "▁Reply"

    edit_json(folder / "tokenizer.json", respell)
    reseal(folder.parents[2])


def longer_contract(folder):
    text = (folder / "contract.toml").read_text("utf-8")
    (folder / "contract.toml").write_text(text.replace("input_tokens = 128", "input_tokens = 129"), "utf-8")
    reseal(folder.parents[2])


def other_weights(folder):
    data = np.fromfile(folder / "weights.bin", np.uint8)
    data[len(data) // 2 :][:4096] = 0
    data.tofile(folder / "weights.bin")
    reseal(folder.parents[2])


def recorded_otherwise(folder, change, **platform):
    """Make the golden results those of a machine whose logits were `change(logits)`."""
    data = change(np.fromfile(folder / "golden_logits.bin", np.float32)).tobytes()
    (folder / "golden_logits.bin").write_bytes(data)
    edit_json(folder / "golden.json", lambda golden: golden["logits"].update(digest=hash_bytes(data)))
    edit_json(folder / "golden.json", lambda golden: golden["platform"].update(platform))
    reseal(folder.parents[2])


def one_bit(logits):
    logits.view(np.uint32)[-1] ^= 1
    return logits


DAMAGE = {
    "a missing file": (lambda folder: (folder / "decoder.onnx").unlink(), r"decoder\.onnx is missing.*pull"),
    "a changed file": (
        lambda folder: flip_bit(folder / "weights.bin"),
        r"weights\.bin has the SHA-256.*pull",
    ),
    "a newer format": (newer_format, r"manifest\.json has format_version 3, newer.*Upgrade"),
    "other token ids": (another_delimiter_piece, r"tokenizer\.json gives the ids .*'Answer:'.*Install"),
    "a contract past the engines": (longer_contract, r"contract\.toml asks for .* 129.*hold 128.*build"),
    "other logits": (other_weights, r"golden_logits\.bin fail.*build --force"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_verify_and_a_service_refuse_with_the_file_and_the_remedy(case, copy):
    damage, message = DAMAGE[case]
    damage(copy / BUNDLE_PATH)
    before = contents(copy)
    with pytest.raises(BundleError, match=message):
        verify(copy)
    with pytest.raises(BundleError, match=message):
        StoredService(copy / BUNDLE_PATH, Settings())
    assert contents(copy) == before


def test_a_server_logs_the_refusal_and_does_not_start(copy):
    damage, message = DAMAGE["other logits"]
    damage(copy / BUNDLE_PATH)
    with pytest.raises(PipelineError, match=message), (server := Server(copy, threads=1)):
        pass
    assert re.search(message, server.log_text())


def test_every_file_of_a_bundle_is_guarded(copy):
    for path in sorted((copy / BUNDLE_PATH).iterdir()):
        whole = path.read_bytes()
        for damage in (flip_bit, lambda path: path.write_bytes(b""), lambda path: path.unlink()):
            damage(path)
            with pytest.raises(BundleError, match=re.escape(path.name)):
                verify(copy)
            path.write_bytes(whole)
    assert "match bit for bit" in verify(copy)


def test_no_byte_of_the_manifest_can_change_unnoticed(copy):
    path = copy / BUNDLE_PATH / "manifest.json"
    whole = path.read_bytes()
    for at in np.random.default_rng(0).choice(len(whole), 200, replace=False):
        flip_bit(path, at)
        with pytest.raises(BundleError):
            verify(copy)
        path.write_bytes(whole)


def test_a_file_replaced_together_with_its_hash_no_longer_fits_the_id(second, copy):
    folder, other = copy / BUNDLE_PATH, second.out / BUNDLE_PATH
    (folder / "weights.bin").write_bytes((other / "weights.bin").read_bytes())
    digest = read_manifest(other).files["weights.bin"]
    edit_json(folder / "manifest.json", lambda manifest: manifest["files"].update({"weights.bin": digest}))
    with pytest.raises(BundleError, match="gives the bundle id"):
        verify(copy)


def test_on_the_same_platform_one_bit_is_enough(copy):
    recorded_otherwise(copy / BUNDLE_PATH, one_bit)
    with pytest.raises(BundleError, match="on the platform that recorded them"):
        verify(copy)


def test_for_int8_it_is_enough_on_any_platform(copy):
    recorded_otherwise(copy / BUNDLE_PATH, one_bit, cpu_class="another")
    for load in (verify, Reader):
        with pytest.raises(BundleError, match=r"same bits on every CPU.*cpu_class was 'another'"):
            load(copy)


def test_on_another_platform_near_fp32_passes_with_a_warning_unless_the_same_bits_are_required(again, copy):
    build(as_fp32(again()))
    recorded_otherwise(copy / BUNDLE_PATH, one_bit, cpu_class="another")
    assert "Warning: This platform gives other bits" in verify(copy)
    with Server(copy, threads=1) as server:
        assert (
            Client(server.url).ask("Who?", ["Someone."]).bundle_id
            == read_manifest(copy / BUNDLE_PATH).bundle_id
        )
        assert "cpu_class was 'another'" in server.log_text()

    config = copy / "rag_t5" / "config.pbtxt"
    config.write_text(
        config.read_text("utf-8").replace('string_value: "false"', 'string_value: "true"'), "utf-8"
    )
    with pytest.raises(BundleError, match="require_same_bits is set"):
        verify(copy)


@pytest.mark.parametrize("change", [lambda logits: logits * 1.5, lambda logits: logits * np.nan])
def test_on_another_platform_far_logits_fail(change, again, copy):
    build(as_fp32(again()))
    recorded_otherwise(copy / BUNDLE_PATH, change, cpu_class="another")
    with pytest.raises(BundleError, match="allowed on another platform"):
        verify(copy)


def test_on_another_platform_the_same_bits_need_no_warning(copy, monkeypatch):
    recorded_otherwise(copy / BUNDLE_PATH, lambda logits: logits, cpu_class="another")
    monkeypatch.setenv("RAG_PIPELINE_REQUIRE_SAME_BITS", "true")
    assert "Warning" not in verify(copy)


def test_the_command_holds_a_bundle_to_a_contract_file(first, tmp_path):
    passed = run("verify", first.out, "--contract", first.contract)
    assert (passed.returncode, passed.stdout) == (0, read_manifest(first.out / BUNDLE_PATH).bundle_id + "\n")
    other = write_contract(tmp_path / "other.toml", '[extraction]\npick = "last"')
    failed = run("verify", first.out, "--contract", other)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "extraction.pick is 'first' in the bundle and 'last' in" in failed.stderr
    assert run("verify", tmp_path / "absent").returncode == 2


@pytest.mark.parametrize("name", ["answer_extractor/config.pbtxt", "rag_t5/1/model.py"])
def test_verify_looks_at_the_files_around_the_bundle(name, copy):
    (copy / name).write_bytes((copy / name).read_bytes()[:-8])
    with pytest.raises(BundleError, match=f"{name} is not the file"):
        verify(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=f"{name} is missing"):
        verify(copy)


def test_verify_warns_of_a_config_that_declares_another_model(copy):
    config = copy / "rag_t5/config.pbtxt"
    config.write_bytes(config.read_bytes().replace(b"max_batch_size: 1024", b"max_batch_size: 512"))
    assert f"Warning: {config} differs from this release's by more than its settings" in verify(copy)


def test_verify_covers_the_index(copy, tmp_path):
    (tmp_path / "guide.md").write_text("The bridge opened in July 2000.", encoding="utf-8")
    index_id = run("index", tmp_path / "guide.md", "--repository", copy).stdout.strip()
    assert len(index_id) == 64 and f"The index {index_id}" in verify(copy)
    for path in sorted((copy / INDEX_PATH).iterdir()):
        whole = path.read_bytes()
        for damage in (flip_bit, lambda path: path.unlink()):
            damage(path)
            with pytest.raises(BundleError, match=r"index in .* is damaged.*rag-pipeline index"):
                verify(copy)
            path.write_bytes(whole)
