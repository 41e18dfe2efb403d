"""A checkpoint's tokenizer and labels are read as Transformers reads them, or refused."""

import json
from contextlib import closing

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, BertForSequenceClassification, PreTrainedTokenizerFast

from build_engines.build import build
from build_engines.checkpoint.bert import open_reranker_checkpoint
from build_engines.graphs.bert import write_reranker
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.engines.cpu import CpuReranker
from rag_generator.errors import BadInputError
from tests.support.building import as_fp32, edit_json, quick_options
from tests.support.tiny_rerankers import VOCABULARY, write_tiny_reranker

TEXT = "what is the answer, unanswerableness? The Café"
QUESTION, PASSAGES = "Where is the Café?", ["The café is in 東京, on the river. " * 3, "It is CLOSED."]


def bpe(pre_tokenizer, decoder, alphabet=(), more=(), template="$A </s>", **model):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **model))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoder
    special = ["<pad>", "</s>", "<unk>", "<s>"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=list(alphabet))
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("</s>", 1), ("<s>", 3)]
    )
    definition = json.loads(tokenizer.to_str())
    definition["model"]["vocab"] |= {piece: at for at, piece in enumerate(more, tokenizer.get_vocab_size())}
    return json.dumps(definition)


def with_tokenizer(folder, definition):
    options = as_fp32(quick_options(folder, vocab_size=512))
    (folder / "model/tokenizer.json").write_text(definition, encoding="utf-8")
    return options, PreTrainedTokenizerFast(tokenizer_file=str(folder / "model/tokenizer.json"))


SPACES = pre_tokenizers.Metaspace(), decoders.Metaspace()
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
REFUSED = {
    "CodeT5's": (bpe(*BYTES, pre_tokenizers.ByteLevel.alphabet()), "'whatĠisĠtheĠanswer'.*Byte-level"),
    "byte fallback": (bpe(*SPACES, more=[f"<0x{n:02X}>" for n in range(256)], byte_fallback=True), "<0xC7>"),
    "a start token": (bpe(*SPACES, template="<s> $A </s>"), "starts each prompt with <s>"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_t5_whose_text_would_differ_from_transformers_is_refused(kind, tmp_path):
    options, reference = with_tokenizer(tmp_path, REFUSED[kind][0])
    assert reference.decode(reference.encode(TEXT), skip_special_tokens=True) == TEXT
    with pytest.raises(BadInputError, match=REFUSED[kind][1]):
        build(options)
    assert not options.out.exists()


def test_bpe_over_characters_reads_and_writes_as_in_transformers(tmp_path):
    options, reference = with_tokenizer(tmp_path, bpe(*SPACES))
    build(options)
    tokenizer, ids = open_bundle(options.out / BUNDLE_PATH).tokenizer, reference.encode(TEXT)
    assert ([*tokenizer.encode(TEXT), 1], tokenizer.decode(ids)) == (ids, TEXT)


def with_settings(folder, settings, **config):
    write_tiny_reranker(folder, **config)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    return folder


def assert_scores_as_transformers(folder, score_of):
    reference = AutoTokenizer.from_pretrained(folder)
    model = BertForSequenceClassification.from_pretrained(folder).eval()
    given = [reference(QUESTION, passage, truncation=True, return_tensors="pt") for passage in PASSAGES]
    checkpoint = open_reranker_checkpoint(str(folder))
    pairs = checkpoint.tokenizer.pairs(QUESTION, PASSAGES)
    assert [pair.token_ids.tolist() for pair in pairs] == [one["input_ids"][0].tolist() for one in given]
    write_reranker(checkpoint, folder / "engine", None)
    with closing(CpuReranker(folder / "engine", checkpoint.config.shape, 1)) as reranker, torch.no_grad():
        expected = [score_of(model(**one).logits[0].numpy()) for one in given]
        np.testing.assert_allclose(reranker.score(pairs), expected, atol=1e-4)


@pytest.mark.parametrize("file", ["tokenizer.json", "a cased tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize(
    "settings",
    [
        {"do_lower_case": True},
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"strip_accents": False},
        {"tokenize_chinese_chars": False},
        {"model_max_length": 40},
        {"model_max_length": 10**30, "cls_token": {"__type": "AddedToken", "content": "[CLS]"}},
    ],
    ids=str,
)
def test_a_rerankers_tokenizer_config_decides(settings, file, tmp_path):
    folder = with_settings(tmp_path, settings)
    if file == "vocab.txt":
        (folder / "tokenizer.json").unlink()
        (folder / file).write_text("\n".join(VOCABULARY), encoding="utf-8")
    elif "cased" in file:
        edit_json(folder / "tokenizer.json", lambda fields: fields["normalizer"].update(lowercase=False))
    assert_scores_as_transformers(folder, lambda logits: logits[0])


@pytest.mark.parametrize(
    ("labels", "relevant"),
    [
        (("LABEL_0", "LABEL_1"), 1),
        (("irrelevant", "relevant"), 1),
        (("Relevant", "Not Relevant"), 0),
        (("true", "false"), 0),
        (("POSITIVE", "other"), 0),
        (("1", "0"), 0),
    ],
)
def test_of_two_labels_the_score_is_the_log_odds_of_the_relevant_one(labels, relevant, tmp_path):
    folder = write_tiny_reranker(tmp_path, id2label=dict(zip("01", labels, strict=True)))
    assert_scores_as_transformers(folder, lambda logits: logits[relevant] - logits[1 - relevant])


@pytest.mark.parametrize(
    ("settings", "config", "message"),
    [
        ({}, {"id2label": {"0": "red", "1": "blue"}}, "'red' and 'blue'.*id2label"),
        ({"sep_token": "[MASK]"}, {}, r"sets sep_token to '\[MASK\]'"),
        ({"truncation_side": "left"}, {}, "sets truncation_side to 'left'"),
        ({"model_input_names": ["input_ids"]}, {}, "leaves token_type_ids out"),
    ],
)
def test_a_reranker_that_cannot_be_read_so_is_refused(settings, config, message, tmp_path):
    with pytest.raises(BadInputError, match=message):
        open_reranker_checkpoint(str(with_settings(tmp_path, settings, **config)))
