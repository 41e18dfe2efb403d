"""Small random BERT cross-encoders, written without torch, that Transformers loads too."""

import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers.implementations import BertWordPieceTokenizer

from build_engines.checkpoint.bert_config import read_config, tensor_shapes

_WORDS = "the of and a in to is was for on that by with it at from as are an what which who when where how"
_LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = list(
    dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *_LETTERS, *_WORDS.split()]
        + [f"##{piece}" for piece in (*_LETTERS, "ing", "ed", "er", "es", "on", "an", "in", "st", "th")]
    )
)
# Sizes that the compiled kernels take.
_CONFIG = {
    "architectures": ["BertForSequenceClassification"],
    "model_type": "bert",
    "vocab_size": 160,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "id2label": {"0": "LABEL_0"},
}


def write_tiny_reranker(folder, *, seed=0, **config):
    """Write a MiniLM-like checkpoint. `config` overrides config.json's keys, under Transformers' names."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    fields, random = _CONFIG | config, np.random.default_rng(seed)
    (folder / "config.json").write_text(json.dumps(fields, indent=1), encoding="utf-8")
    BertWordPieceTokenizer({piece: at for at, piece in enumerate(VOCABULARY)}).save(
        str(folder / "tokenizer.json")
    )
    tensors = {
        name if name.startswith("classifier") else f"bert.{name}": _random_tensor(random, name, shape)
        for name, shape in tensor_shapes(read_config(fields, "tiny")).items()
    }
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def reranker_section(folder):
    """The lines of a contract that name `folder` as its reranker."""
    return f"[reading]\nreranker = {json.dumps(str(folder))}\n"


def _random_tensor(random, name, shape):
    values = random.standard_normal(shape, dtype=np.float32)
    if len(shape) == 1:
        return values / 5 + np.float32(name.endswith("LayerNorm.weight"))
    return values if name.startswith("embeddings") else values * np.float32(shape[1] ** -0.5)
