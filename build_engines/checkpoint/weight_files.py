"""The safetensors files of any checkpoint, read one tensor at a time."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the bfloat16 that safetensors asks it for)
import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal
from safetensors import SafetensorError, safe_open

from build_engines.checkpoint.source import FolderSource, HubSource, ModelSource
from rag_generator.errors import BadInputError

DTYPES = ("F32", "F16", "BF16")
_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
# What torch.compile, DistributedDataParallel, FSDP and activation checkpointing put into a tensor's name.
_WRAPPERS = {"_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
MERGE_ADAPTER = (
    "is a LoRA adapter that has not been merged into its base model. Merge it with PEFT's "
    "`merge_and_unload().save_pretrained(FOLDER)`, save the tokenizer there too, and build from that folder."
)


@dataclass(frozen=True, slots=True)
class StoredTensor:
    file: Path
    name: str
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.float32]:
        # Opened for each tensor, because the pages of a lasting map would count as this process's memory.
        with safe_open(self.file, framework="np") as file:
            values: NDArray[np.float32] = file.get_tensor(self.name).astype(np.float32, copy=False)
        return values


def read_json(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInputError(f"{file} cannot be read as JSON ({error}). Save or download it again.") from None
    if not isinstance(fields, dict):
        raise BadInputError(f"{file} does not hold a JSON object. Save or download it again.")
    return fields


def download_note(sources: Iterable[ModelSource]) -> str | None:
    """What opening these checkpoints will download, if anything."""
    sizes = {
        source.name: size
        for source in sources
        if isinstance(source, HubSource)
        and (
            size := sum(source.bytes_to_download(name) for name in _weight_names(source) if source.has(name))
        )
    }
    if not sizes:
        return None
    from huggingface_hub.constants import HF_HUB_CACHE

    parts = " and ".join(f"{name} ({decimal(size)})" for name, size in sizes.items())
    return f"Downloading {decimal(sum(sizes.values()))} into {HF_HUB_CACHE}, once: {parts}."


def _weight_names(source: ModelSource) -> list[str]:
    # With the shards in the cache, asking for a single file would need the network.
    sharded = source.is_at_hand(_INDEX) and not source.is_at_hand(_SINGLE)
    if not sharded and source.has(_SINGLE):
        return [_SINGLE]
    return (
        sorted(set(read_json(index).get("weight_map", {}).values())) if (index := source.file(_INDEX)) else []
    )


def _weight_files(source: ModelSource, model: str) -> list[Path]:
    # Transformers would apply an adapter that lies beside the weights, so leaving it out would be a fallback.
    if isinstance(source, FolderSource) and source.has("adapter_config.json"):
        raise BadInputError(f"{model} {MERGE_ADAPTER}")
    if names := _weight_names(source):
        return [_shard(source, name, model) for name in names]
    if source.has("adapter_config.json"):
        raise BadInputError(f"{model} {MERGE_ADAPTER}")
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


def stored_tensors(source: ModelSource, model: str) -> dict[str, StoredTensor]:
    """By their names in the bare model."""
    stored: dict[str, StoredTensor] = {}
    for path in _weight_files(source, model):
        try:
            with safe_open(path, framework="np") as file:
                for name in file.keys():  # noqa: SIM118 (not a dict)
                    header = file.get_slice(name)
                    bare = ".".join(part for part in name.split(".") if part not in _WRAPPERS)
                    if bare in stored and stored[bare].name != name:
                        raise BadInputError(
                            f"{model} holds both {stored[bare].name} and {name}, which name one tensor. "
                            "Save one copy of the model with `save_pretrained`."
                        )
                    stored[bare] = StoredTensor(path, name, header.get_dtype(), tuple(header.get_shape()))
        except (SafetensorError, OSError) as error:
            raise BadInputError(
                f"{path} is not a whole safetensors file ({error}). "
                "Download it again; in a Git clone, run `git lfs pull`."
            ) from None
    return stored
