"""A T5 checkpoint, checked when it is opened and read one tensor at a time."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_engines.checkpoint.generation_config import GenerationConfig, read_generation_config
from build_engines.checkpoint.source import ModelSource, find_model
from build_engines.checkpoint.t5_config import T5Config, read_config, tensor_shapes
from build_engines.checkpoint.t5_tokenizer import read_tokenizer
from build_engines.checkpoint.weight_files import (
    DTYPES,
    MERGE_ADAPTER,
    StoredTensor,
    read_json,
    stored_tensors,
)
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_json

_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


@dataclass(frozen=True)
class Checkpoint:
    config: T5Config
    tokenizer_json: str
    source: ModelSource
    generation: GenerationConfig
    _tensors: dict[str, StoredTensor]

    @property
    def weight_files(self) -> list[Path]:
        return sorted({stored.file for stored in self._tensors.values()})

    def weights_sha256(self) -> str:
        """Of the configuration and the values, so the same however they are sharded, named or widened."""
        digests = {}
        for name in self._tensors:
            values = self.weight(name)
            if not np.isfinite(values).all():
                raise BadInputError(
                    f"The tensor {name} in {self._tensors[name].file} holds NaN or infinity. "
                    "Export the checkpoint again, in FP32 or BF16 if FP16 overflowed."
                )
            digests[name] = hashlib.sha256(values.data).hexdigest()
        return hash_json({"config": self.config.identity(), "tensors": digests})

    def weight(self, name: str) -> NDArray[np.float32]:
        """A fresh copy of the tensor that Transformers calls `name`."""
        return self._tensors[name].read()


def open_checkpoint(model: str, revision: str | None = None) -> Checkpoint:
    return read_checkpoint(find_model(model, revision), model)


def read_checkpoint(source: ModelSource, model: str) -> Checkpoint:
    """Open a folder, or download what is needed of a hub model. Cheap refusals come before the weights."""
    if (config_file := source.file("config.json")) is None:
        if source.has("adapter_config.json"):
            raise BadInputError(f"{model} {MERGE_ADAPTER}")
        raise BadInputError(f"{model} has no config.json. Name a folder that `save_pretrained` wrote.")
    fields = read_json(config_file)
    vocab_size = read_config(fields | {"eos_token_id": None}, model).shape.vocab_size
    stored = stored_tensors(source, model)
    tokenizer_json = read_tokenizer(source, model)
    generation = read_generation_config(source, fields, tokenizer_json, vocab_size, model)
    config = read_config(fields | generation.token_ids, model)
    tensors = _needed_tensors(stored, config, model, tied=fields.get("tie_word_embeddings") is not False)
    return Checkpoint(config, tokenizer_json, source, generation, tensors)


def _needed_tensors(
    stored: dict[str, StoredTensor], config: T5Config, model: str, tied: bool
) -> dict[str, StoredTensor]:
    if any(".lora_" in name for name in stored):
        raise BadInputError(f"{model} {MERGE_ADAPTER}")
    # Tensors that share memory are saved once, under any one of their names.
    aliases = {
        "shared.weight": (*_EMBEDDINGS, "lm_head.weight") if tied else _EMBEDDINGS,
        "lm_head.weight": ("lm_head.weight", *_EMBEDDINGS) if tied else ("lm_head.weight",),
    }
    remedy = "Save the whole T5ForConditionalGeneration again with `save_pretrained`."
    needed = {}
    for name, shape in tensor_shapes(config).items():
        tensor = next((stored[alias] for alias in aliases.get(name, (name,)) if alias in stored), None)
        if tensor is None:
            raise BadInputError(f"{model} lacks the tensor {name}, which its config.json implies. {remedy}")
        if tensor.shape != shape:
            raise BadInputError(
                f"{model}: {name} is {tensor.shape}, but config.json implies {shape}. {remedy}"
            )
        if tensor.dtype not in DTYPES:
            raise BadInputError(f"{model}: {name} is {tensor.dtype}. Name an FP32, FP16 or BF16 checkpoint.")
        needed[name] = tensor
    # T5 1.0 checkpoints carry a cross-attention bias that nothing reads.
    for name in stored.keys() - needed.keys():
        if ".block." in name and "EncDecAttention.relative_attention_bias" not in name:
            raise BadInputError(f"{model} holds {name}, for which its config.json has no place. {remedy}")
    return needed
