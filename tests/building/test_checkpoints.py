"""Every way of storing a T5 gives Transformers' logits, and all else is refused with the remedy."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from build_engines.build import build
from build_engines.checkpoint.t5 import open_checkpoint
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.errors import BadInputError
from tests.support.building import edit_json, quick_options
from tests.support.reference import assert_matches, reference_model
from tests.support.tiny_models import write_tiny_t5

T5_1_0 = {"feed_forward_proj": "relu", "tie_word_embeddings": True}
KINDS = {
    "1.0": T5_1_0,
    "1.0 untied": {"feed_forward_proj": "relu"},
    "1.1 and Flan": {},
    "1.1 tied": {"tie_word_embeddings": True},
    "fp16": {"dtype": "float16", **T5_1_0},
    "bf16 in shards": {"dtype": "bfloat16", "shards": 3, "num_decoder_layers": 3},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_built_bundle_gives_the_logits_of_transformers(kind, tmp_path):
    options = quick_options(tmp_path, **KINDS[kind])
    assert_matches(reference_model(options.model), options)


@pytest.mark.parametrize("kind", ["1.0", "1.1 and Flan"])
def test_so_does_a_checkpoint_that_transformers_saved_in_shards(kind, tmp_path):
    options = quick_options(tmp_path, **KINDS[kind])
    model = reference_model(shutil.copytree(options.model, tmp_path / "original"))
    (tmp_path / "model" / "model.safetensors").unlink()
    model.save_pretrained(options.model, max_shard_size="100KB")
    assert len(open_checkpoint(options.model).weight_files) > 1
    assert_matches(model, options)


def test_the_digest_of_the_weights_follows_values_and_not_storage(tmp_path):
    def digest(name, **options):
        return open_checkpoint(str(write_tiny_t5(tmp_path / name, **options))).weights_sha256()

    assert digest("whole") == digest("sharded", shards=4)
    assert len({digest("whole"), digest("seed", seed=1), digest("epsilon", layer_norm_epsilon=1e-5)}) == 3


@pytest.mark.parametrize(
    "wrapped",
    ["_orig_mod.{0}.{1}", "{0}._orig_mod.{1}", "module._orig_mod.{0}.{1}", "_orig_mod.module.{0}.{1}"],
)
def test_a_compiled_or_distributed_model_is_the_same_weights(wrapped, tmp_path):
    bare = open_checkpoint(str(write_tiny_t5(tmp_path, **T5_1_0))).weights_sha256()
    stored = load_file(tmp_path / "model.safetensors")
    stored = {wrapped.format(*name.split(".", 1)): values for name, values in stored.items()}
    save_file(stored, tmp_path / "model.safetensors")
    assert open_checkpoint(str(tmp_path)).weights_sha256() == bare


def test_a_sentencepiece_model_stands_in_for_tokenizer_json(tmp_path):
    from huggingface_hub import hf_hub_download

    flan = open_checkpoint("google/flan-t5-small")
    folder = write_tiny_t5(tmp_path)
    (folder / "tokenizer.json").unlink()
    shutil.copy(hf_hub_download(flan.source.name, "spiece.model", revision=flan.source.revision), folder)
    text = "Héllo,  ½ of the ﬁrst 1,234 answers"
    converted = open_checkpoint(str(folder)).tokenizer_json
    assert Tokenizer(converted, 1).encode(text) == Tokenizer(flan.tokenizer_json, 1).encode(text)
    assert open_checkpoint(str(folder)).tokenizer_json == converted


def config(**fields):
    return lambda folder: edit_json(folder / "config.json", lambda config: config.update(fields))


def tensors(edit):
    def damage(folder):
        stored = load_file(folder / "model.safetensors")
        edit(stored)
        save_file(stored, folder / "model.safetensors")

    return damage


def renamed(old, new):
    return lambda folder: (folder / old).rename(folder / new)


def written(name, text):
    return lambda folder: (folder / name).write_text(text, encoding="utf-8")


QUERY = "encoder.block.0.layer.0.SelfAttention.q"
REFUSED = {
    "another architecture": (config(model_type="bart"), "'bart'.*google/flan-t5-small"),
    "umt5, whose tensors have the same names": (config(model_type="umt5"), "'umt5'"),
    "an encoder alone": (config(architectures=["T5EncoderModel"]), "T5EncoderModel"),
    "quantized": (config(quantization_config={"load_in_8bit": True}), "quantized already"),
    "an unknown activation": (config(feed_forward_proj="gated-mish"), "'mish'"),
    "a size that is text": (config(d_model="32"), "d_model.*whole number"),
    "more layers than tensors": (config(num_layers=3), "lacks the tensor encoder.block.2"),
    "fewer layers than tensors": (config(num_layers=1), "holds encoder.block.1"),
    "another width": (config(d_ff=128), r"implies \(128, 32\)"),
    "an end token outside the vocabulary": (config(eos_token_id=256), "id 256.*256 tokens"),
    "pickles only": (renamed("model.safetensors", "pytorch_model.bin"), "pickled.*save_pretrained"),
    "an adapter alone": (renamed("config.json", "adapter_config.json"), "LoRA.*merge_and_unload"),
    "an adapter beside its base": (written("adapter_config.json", "{}"), "LoRA.*merge_and_unload"),
    "an adapter inside the weights": (
        tensors(lambda t: t.update({f"{QUERY}.lora_A.weight": np.ones((2, 32), np.float32)})),
        "LoRA.*merge_and_unload",
    ),
    "one tensor under two names": (
        tensors(lambda t: t.update({f"_orig_mod.{QUERY}.weight": t[f"{QUERY}.weight"] * 2})),
        "holds both _orig_mod.encoder",
    ),
    "a broken generation config": (written("generation_config.json", "{"), "generation_config.json cannot"),
    "an end token of its own outside the vocabulary": (
        written("generation_config.json", '{"eos_token_id": [1, 999]}'),
        "eos_token_id in generation_config.json has the id 999",
    ),
    "untied with no output weights": (tensors(lambda t: t.pop("lm_head.weight")), "lacks the tensor lm_head"),
    "an overflowed weight": (tensors(lambda t: t[f"{QUERY}.weight"].fill(np.inf)), "NaN or infinity"),
    "a Git LFS pointer": (written("model.safetensors", "version 1\nsize 5\n"), "git lfs pull"),
    "no tokenizer": (renamed("tokenizer.json", "other.json"), "neither tokenizer.json nor spiece.model"),
    "a broken tokenizer": (written("tokenizer.json", "{}"), "tokenizer.*does not load"),
    "a broken config": (written("config.json", "{"), "config.json cannot be read as JSON"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_built_is_refused_and_leaves_nothing(case, tmp_path):
    damage, message = REFUSED[case]
    options = quick_options(tmp_path)
    damage(tmp_path / "model")
    with pytest.raises(BadInputError, match=message):
        build(options)
    assert not options.out.exists()


def test_a_missing_shard_is_named(tmp_path):
    (write_tiny_t5(tmp_path, shards=2) / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(BadInputError, match="model-00002-of-00002"):
        open_checkpoint(str(tmp_path))


def test_a_tokenizer_larger_than_the_model_is_refused(tmp_path):
    with pytest.raises(BadInputError, match=r"tokenizer has the id \d+, but .* has 100 tokens"):
        build(quick_options(tmp_path, vocab_size=100))
