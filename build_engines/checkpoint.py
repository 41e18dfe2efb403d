"""A T5 checkpoint, checked when it is opened and read one tensor at a time."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the bfloat16 that safetensors asks it for)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from build_engines.model_source import FolderSource, ModelSource, find_model
from build_engines.t5_config import T5Config, read_config, tensor_shapes
from generator.errors import BadInputError
from generator.hashing import hash_json

_DTYPES = ("F32", "F16", "BF16")
_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_BESIDE_SENTENCEPIECE = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_MERGE = (
    "is a LoRA adapter that has not been merged into its base model. Merge it with PEFT's "
    "`merge_and_unload().save_pretrained(FOLDER)`, save the tokenizer there too, and build from that folder."
)


@dataclass(frozen=True, slots=True)
class _Stored:
    file: Path
    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    config: T5Config
    tokenizer_json: str
    source: ModelSource
    _tensors: dict[str, _Stored]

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
        return hash_json({"config": asdict(self.config), "tensors": digests})

    def weight(self, name: str) -> NDArray[np.float32]:
        """A fresh copy of the tensor that Transformers calls `name`."""
        stored = self._tensors[name]
        # Opened for each tensor, because the pages of a lasting map would count as this process's memory.
        with safe_open(stored.file, framework="np") as file:
            values: NDArray[np.float32] = file.get_tensor(stored.name).astype(np.float32, copy=False)
        return values


def open_checkpoint(model: str, revision: str | None = None) -> Checkpoint:
    """Open a folder, or download what is needed of a hub model. Cheap refusals come before the weights."""
    source = find_model(model, revision)
    if (config_file := source.file("config.json")) is None:
        if source.has("adapter_config.json"):
            raise BadInputError(f"{model} {_MERGE}")
        raise BadInputError(f"{model} has no config.json. Name a folder that `save_pretrained` wrote.")
    fields = _read_json(config_file)
    config = read_config(fields, model)
    stored = _index(_weight_files(source, model))
    tensors = _needed_tensors(stored, config, model, tied=fields.get("tie_word_embeddings") is not False)
    return Checkpoint(config, _tokenizer_json(source, model), source, tensors)


def _read_json(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInputError(f"{file} cannot be read as JSON ({error}). Save or download it again.") from None
    if not isinstance(fields, dict):
        raise BadInputError(f"{file} does not hold a JSON object. Save or download it again.")
    return fields


def _weight_files(source: ModelSource, model: str) -> list[Path]:
    # Transformers would apply an adapter that lies beside the weights, so leaving it out would be a fallback.
    if isinstance(source, FolderSource) and source.has("adapter_config.json"):
        raise BadInputError(f"{model} {_MERGE}")
    # With the shards in the cache, asking for a single file would need the network.
    sharded = source.is_at_hand(_INDEX) and not source.is_at_hand(_SINGLE)
    if not sharded and (single := source.file(_SINGLE)):
        return [single]
    if index := source.file(_INDEX):
        return [
            _shard(source, name, model)
            for name in sorted(set(_read_json(index).get("weight_map", {}).values()))
        ]
    if source.has("adapter_config.json"):
        raise BadInputError(f"{model} {_MERGE}")
    found = "only pickled weights, which can run code when read" if any(map(source.has, _PICKLES)) else None
    raise BadInputError(
        f"{model} has {found or 'no weights in model.safetensors'}. If you trust it, load it with "
        "Transformers, write it as safetensors with `save_pretrained(FOLDER)`, and build from that folder."
    )


def _shard(source: ModelSource, name: str, model: str) -> Path:
    file = source.file(name) if name.endswith(".safetensors") and Path(name).name == name else None
    if file is None:
        raise BadInputError(
            f"{model}: the index names {name!r}, which is no safetensors file beside it. Copy all the shards."
        )
    return file


def _index(files: list[Path]) -> dict[str, _Stored]:
    stored = {}
    for path in files:
        try:
            with safe_open(path, framework="np") as file:
                for name in file.keys():  # noqa: SIM118 (not a dict)
                    header = file.get_slice(name)
                    stored[name] = _Stored(path, name, header.get_dtype(), tuple(header.get_shape()))
        except (SafetensorError, OSError) as error:
            raise BadInputError(
                f"{path} is not a whole safetensors file ({error}). "
                "Download it again; in a Git clone, run `git lfs pull`."
            ) from None
    return stored


def _needed_tensors(
    stored: dict[str, _Stored], config: T5Config, model: str, tied: bool
) -> dict[str, _Stored]:
    if any(".lora_" in name for name in stored):
        raise BadInputError(f"{model} {_MERGE}")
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
        if tensor.dtype not in _DTYPES:
            raise BadInputError(f"{model}: {name} is {tensor.dtype}. Name an FP32, FP16 or BF16 checkpoint.")
        needed[name] = tensor
    # T5 1.0 checkpoints carry a cross-attention bias that nothing reads.
    for name in stored.keys() - needed.keys():
        if ".block." in name and "EncDecAttention.relative_attention_bias" not in name:
            raise BadInputError(f"{model} holds {name}, for which its config.json has no place. {remedy}")
    return needed


def _tokenizer_json(source: ModelSource, model: str) -> str:
    if file := source.file("tokenizer.json"):
        _read_json(file)
        return file.read_text(encoding="utf-8-sig")
    if pieces := source.file("spiece.model"):
        for name in _BESIDE_SENTENCEPIECE:
            source.file(name)
        return _converted_tokenizer(pieces)
    raise BadInputError(
        f"{model} has neither tokenizer.json nor spiece.model. Write its tokenizer beside the weights with "
        "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`, and build from that folder."
    )


def _converted_tokenizer(pieces: Path) -> str:
    from transformers import T5TokenizerFast  # the class by name, so that no checkpoint can bring its own

    try:
        tokenizer = T5TokenizerFast.from_pretrained(pieces.parent, local_files_only=True)
    except Exception as error:  # Transformers tries several readers, and raises the last one's error
        raise BadInputError(f"{pieces} does not load ({error}). Save or download it again.") from None
    return str(tokenizer.backend_tokenizer.to_str())
