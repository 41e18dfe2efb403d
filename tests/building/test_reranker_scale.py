"""Whatever the scale of a reranker's logits, a bundle's scores have the default one's."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from transformers import BertForSequenceClassification

from build_engines.build import build
from build_engines.calibration import scale
from build_engines.checkpoint.bert import open_reranker_checkpoint
from build_engines.checkpoint.bert_config import DEFAULT_RERANKER
from build_engines.reporter import Notes
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.bundle.manifest import ScoreScale
from rag_generator.errors import BadInputError
from tests.support.building import as_fp32, write_contract
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker


def built(options, reranker, folder):
    folder.mkdir()
    build(
        replace(
            options, out=folder, contract=write_contract(folder / "given.toml", reranker_section(reranker))
        )
    )
    return open_bundle(folder / BUNDLE_PATH)


@pytest.mark.acceptance
def test_the_default_reranker_is_left_alone_and_a_shrunken_copy_gets_its_scores(first, tmp_path):
    default = open_reranker_checkpoint(DEFAULT_RERANKER)
    assert scale.scale_of(default, default.weights_sha256(), Notes()) == ScoreScale()
    original = default.weight_files[0].parent
    folder, tensors = shutil.copytree(original, tmp_path / "bert"), load_file(original / "model.safetensors")
    tensors["classifier.weight"] /= 20
    tensors["classifier.bias"] = tensors["classifier.bias"] / 20 + 3
    (folder / "model.safetensors").unlink()
    save_file(tensors, folder / "model.safetensors")

    bundle = built(as_fp32(first), folder, tmp_path / "out")
    pairs = bundle.reranker.tokenizer.pairs("When did it open?", ["It opened in 2000.", "Owls eat mice."])
    model = BertForSequenceClassification.from_pretrained(original)
    with closing(bundle.reranker.open(1)) as reranker:
        for pair, score in zip(pairs, reranker.score(pairs), strict=True):
            segments = torch.arange(len(pair.token_ids))[None] >= pair.question_length
            expected = model(torch.tensor(pair.token_ids[None]).long(), token_type_ids=segments.long()).logits
            assert score == pytest.approx(expected.item(), abs=0.3), "measure DEFAULT_MEAN and _SPREAD again"


def test_one_that_ranks_backwards_is_refused(monkeypatch):
    monkeypatch.setattr(scale, "sample_scores", lambda *_: [[-8.0, 9.0]] * 9 + [[5.0, -5.0]])
    with pytest.raises(BadInputError, match=r"ranks backwards: on 9 of 10 .*id2label"):
        scale.scale_of(None, "", Notes())


def test_one_that_does_not_rank_keeps_its_logits(tmp_path):
    checkpoint, notes = open_reranker_checkpoint(str(write_tiny_reranker(tmp_path))), Notes()
    assert scale.scale_of(checkpoint, checkpoint.weights_sha256(), notes) == ScoreScale()
    assert "its scale cannot be measured" in notes.notes[0]


def test_a_cache_gives_its_scale_again_and_one_without_gives_unscaled_engines(first, tmp_path, monkeypatch):
    model = write_tiny_reranker(tmp_path / "bert")
    with monkeypatch.context() as patch:
        patch.setattr(scale, "sample_scores", lambda *_: [[4.0, -4.0]] * 10)
        scaled = built(first, model, tmp_path / "scaled")
    cached = replace(
        first, calibration_cache=shutil.copy(scaled.folder / "calibration.cache", tmp_path / "cache")
    )
    assert built(cached, model, tmp_path / "again").manifest.bundle_id == scaled.manifest.bundle_id

    fields = json.loads(cached.calibration_cache.read_bytes())
    del fields["reranker"]["scale"]
    cached.calibration_cache.write_text(json.dumps(fields), encoding="utf-8")
    expected = built(cached, model, tmp_path / "bare").reranker.golden * scale.DEFAULT_SPREAD / 4
    np.testing.assert_allclose(scaled.reranker.golden, expected + scale.DEFAULT_MEAN, atol=1e-3)
