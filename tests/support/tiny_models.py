"""Small random T5 checkpoints, written without torch, that Transformers loads too."""

import json
import string
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from build_engines.checkpoint.t5_config import read_config, tensor_shapes

# A random model's choices are near ties, so INT8 changes most of them. The gate minds that only on questions
# without answers; then give this to `rag-pipeline build`.
ANY_LOSS = ("--max-loss", "100")

_WORDS = (
    "the of and a in to is was for on that by with it at from as are an what which who when where how many "
    "The What Which Who When Where How Context Question Answer answer"
)
_ENDINGS = "ing ed er es on an en in at or al re st th ar it le ion ent ou is"
_DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
_CONFIG = {
    "architectures": ["T5ForConditionalGeneration"],
    "model_type": "t5",
    "vocab_size": 256,
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 64,
    "num_heads": 3,
    "num_layers": 2,
    "num_decoder_layers": 2,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
    "relative_attention_num_buckets": 32,
    "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6,
    "decoder_start_token_id": 0,
    "pad_token_id": 0,
    "eos_token_id": 1,
}


def write_tiny_t5(folder, *, seed=0, dtype="float32", shards=1, **config):
    """Write a Flan-like checkpoint. `config` overrides config.json's keys, under Transformers' names.

    For a T5 1.0, pass `feed_forward_proj="relu", tie_word_embeddings=True`.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    fields = _CONFIG | config
    (folder / "config.json").write_text(json.dumps(fields, indent=1), encoding="utf-8")
    _tokenizer().save(str(folder / "tokenizer.json"))

    shapes = tensor_shapes(read_config(fields, "tiny"))
    if fields["tie_word_embeddings"]:
        del shapes["lm_head.weight"]
    random = np.random.default_rng(seed)
    homes = {name: _file_name(index * shards // len(shapes), shards) for index, name in enumerate(shapes)}
    for file in dict.fromkeys(homes.values()):
        tensors = {
            name: _random_tensor(random, name, shape).astype(_DTYPES[dtype], copy=False)
            for name, shape in shapes.items()
            if homes[name] == file
        }
        save_file(tensors, folder / file, metadata={"format": "pt"})
    if shards > 1:
        index = json.dumps({"metadata": {}, "weight_map": homes})
        (folder / "model.safetensors.index.json").write_text(index, encoding="utf-8")
    return folder


def _file_name(index, shards):
    return "model.safetensors" if shards == 1 else f"model-{index + 1:05}-of-{shards:05}.safetensors"


def _random_tensor(random, name, shape):
    values = random.standard_normal(shape, dtype=np.float32)
    if "layer_norm" in name:
        return 1 + values / 5
    if name == "shared.weight" or "relative_attention_bias" in name:
        return values
    # T5 does not scale its attention scores; small queries keep the softmax from saturating.
    values *= shape[1] ** -0.5 / (2 if name.endswith(".q.weight") else 1)
    return values


def _tokenizer():
    """T5's scheme over ASCII and a few words. As in the real ones, the model has ids that it lacks."""
    characters = "▁" + string.digits + string.ascii_letters + string.punctuation
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>")]
    pieces += [(character, -6.0) for character in characters]
    pieces += [(f"▁{word}", -5.0) for word in _WORDS.split()]
    pieces += [(f"▁{letter}", -7.0) for letter in string.ascii_lowercase[1:]]
    pieces += [(ending, -7.0) for ending in _ENDINGS.split()]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=2, byte_fallback=False))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>"])
    return tokenizer
