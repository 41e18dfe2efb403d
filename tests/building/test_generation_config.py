"""generation_config.json's token ids are honoured, and no other setting of it is dropped in silence."""

import json
import re
from pathlib import Path

import pytest

from build_engines.build import build
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.inputs import load_contract
from build_engines.reporter import Notes
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_pipeline.reader import Reader
from rag_pipeline.verification import verify_repository
from tests.support.building import as_fp32, quick_options
from tests.support.reference import reference_model
from tests.support.tiny_models import write_tiny_t5

FLAN = {"_from_model_config": True, "decoder_start_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}


def generating(folder, **fields):
    (Path(folder) / "generation_config.json").write_text(json.dumps(FLAN | fields), encoding="utf-8")
    return str(folder)


def warned(folder, contract="direct"):
    warnings = open_checkpoint(str(folder)).generation.warnings(load_contract(contract))
    return {re.search(r" sets (\w+) ", warning)[1]: warning for warning in warnings}


def test_a_file_that_repeats_config_json_changes_no_id_and_warns_of_nothing(first, tmp_path):
    options, notes = quick_options(tmp_path), Notes()
    generating(options.model, use_cache=True, output_attentions=False, transformers_version="5.0.0", top_k=50)
    assert build(options, reporter=notes) == open_bundle(first.out / BUNDLE_PATH).manifest.bundle_id
    assert not any("generation_config" in note for note in notes.notes)


def test_answers_start_and_end_where_those_of_transformers_do(tmp_path):
    import torch

    options, question = as_fp32(quick_options(tmp_path)), "Who was the first?"
    tokenizer = open_bundle_of(options).tokenizer
    prompt = torch.tensor([[*tokenizer.encode(question), 1]])

    def written(**fields):
        model = reference_model(generating(options.model, **fields))
        return model.generate(prompt, max_new_tokens=3)[0, 1:].tolist()

    usual, unstopped = written(), written(decoder_start_token_id=9)
    assert usual != unstopped and len(unstopped) == 3
    expected = written(decoder_start_token_id=9, eos_token_id=[unstopped[1], 1])
    assert len(expected) < 3
    assert open_bundle_of(options).contract.extraction.stop_token_ids == (unstopped[1],)
    verify_repository(options.out, options.contract, Notes())
    with Reader(options.out, threads=1) as reader:
        answer = reader.ask(question)
    assert (answer.raw_output, answer.num_output_tokens) == (tokenizer.decode(expected[:-1]), len(expected))


def open_bundle_of(options):
    build(options)
    return open_bundle(options.out / BUNDLE_PATH)


@pytest.mark.parametrize(
    ("config", "generation", "start", "stops"),
    [
        ({}, {"eos_token_id": [7, 1, 8]}, 0, (7, 8)),
        ({}, {"eos_token_id": 7}, 0, (7,)),
        ({"eos_token_id": 7}, {}, 0, ()),  # the tokenizer sides with generation_config.json
        ({"eos_token_id": [1, 7]}, None, 0, (7,)),
        ({}, {"decoder_start_token_id": None, "bos_token_id": 5}, 5, ()),
        ({"decoder_start_token_id": 4}, {"decoder_start_token_id": None}, 4, ()),
    ],
)
def test_the_prompt_keeps_the_tokenizers_end_and_other_ends_become_stops(
    config, generation, start, stops, tmp_path
):
    write_tiny_t5(tmp_path)
    fields = json.loads((tmp_path / "config.json").read_bytes()) | config
    (tmp_path / "config.json").write_text(json.dumps(fields), encoding="utf-8")
    checkpoint = open_checkpoint(str(tmp_path) if generation is None else generating(tmp_path, **generation))
    shape = checkpoint.config.shape
    assert (shape.start_token_id, shape.end_token_id, checkpoint.generation.stop_token_ids) == (
        start,
        1,
        stops,
    )
    assert ("eos_token_id" in warned(tmp_path)) == (generation == {"eos_token_id": 7})


def test_a_build_warns_of_each_setting_that_is_overridden_or_lacking(tmp_path):
    overridden = {"num_beams": 4, "max_length": 300, "do_sample": True, "temperature": 0.7, "top_p": 0.9}
    lacking = {"no_repeat_ngram_size": 3, "length_penalty": 2.0, "forced_bos_token_id": 0, "min_p": 0.1}
    options, notes = as_fp32(quick_options(tmp_path)), Notes()
    generating(options.model, **overridden, **lacking, max_new_tokens=3, repetition_penalty=1.0)
    build(options, reporter=notes)
    warnings = warned(options.model, options.contract)
    assert warnings.keys() == overridden.keys() | lacking.keys() and set(warnings.values()) <= set(
        notes.notes
    )
    assert all(("the contract decides" in text) == (key in overridden) for key, text in warnings.items())
    assert "num_beams to 4" in warnings["num_beams"] and "generation.beam_width" in warnings["num_beams"]


def test_without_the_file_the_same_keys_of_config_json_are_warned_of(tmp_path):
    write_tiny_t5(tmp_path, num_beams=4, max_length=20, task_specific_params={"x": {"min_length": 30}})
    assert [warning.split(" to ")[0] for warning in warned(tmp_path).values()] == [
        "Warning: config.json sets num_beams"
    ]
