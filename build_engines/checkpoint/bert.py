"""A cross-encoder's checkpoint, checked when it is opened and read one tensor at a time."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_engines.checkpoint.bert_config import (
    DEFAULT_RERANKER,
    DEFAULT_REVISION,
    BertConfig,
    read_config,
    tensor_shapes,
)
from build_engines.checkpoint.bert_tokenizer import read_settings, read_tokenizer
from build_engines.checkpoint.source import DEFAULT_MODEL, ModelSource, find_model
from build_engines.checkpoint.weight_files import DTYPES, StoredTensor, read_json, stored_tensors
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.manifest import ScoreScale
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.errors import BadInputError, PipelineError
from rag_generator.hashing import hash_json

FROM_A_FOLDER = "(a folder)"  # what a bundle's contract says, since a bundle holds no path


@dataclass(frozen=True)
class RerankerCheckpoint:
    config: BertConfig
    tokenizer_json: str
    tokenizer: PairTokenizer
    source: ModelSource
    _tensors: dict[str, StoredTensor]
    scale: ScoreScale = field(default_factory=ScoreScale)

    @property
    def weight_files(self) -> list[Path]:
        return sorted({stored.file for stored in self._tensors.values()})

    def weights_sha256(self) -> str:
        """Of the configuration and the values, so the same however they are sharded, named or widened."""
        config, digests = self.config, {}
        for name, stored in self._tensors.items():
            if not np.isfinite(values := stored.read()).all():
                raise BadInputError(
                    f"The reranker's tensor {stored.name} in {stored.file} holds NaN or infinity. "
                    "Export the checkpoint again, in FP32 or BF16 if FP16 overflowed."
                )
            digests[name] = hashlib.sha256(values.data).hexdigest()
        # Stored caches rest on this form. The tensors' sizes say the rest of the configuration.
        settings = [config.shape.heads, config.activation, config.layer_norm_epsilon]
        if config.label_signs == (1, -1):
            settings.append("the first label is the relevant one")
        return hash_json({"config": settings, "tensors": digests})

    def identity(self) -> list[object]:
        """With the weight files' hashes, all of the checkpoint that a build depends on."""
        return [self.source.name, self.source.revision, asdict(self.config), self.tokenizer_json]

    def weight(self, name: str) -> NDArray[np.float32]:
        """A fresh copy of the tensor that `tensor_shapes` calls `name`."""
        return self._tensors[name].read()

    def scorer(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The classifier as one output, on the `scale`: weights [1, model size] and a bias [1]."""
        gains = np.array(self.config.label_signs, np.float32) * np.float32(self.scale.gain)
        weights = (self.weight("classifier.weight") * gains[:, None]).sum(axis=0, keepdims=True)
        bias = (self.weight("classifier.bias") * gains).sum(keepdims=True)
        return weights, bias + np.float32(self.scale.shift)


def open_reranker_checkpoint(model: str) -> RerankerCheckpoint:
    return read_reranker_checkpoint(find_reranker(model), model)


def find_reranker(model: str) -> ModelSource:
    """`model` is the contract's `reading.reranker`: a folder, a hub name, or NAME@REVISION."""
    if model == FROM_A_FOLDER:
        raise BadInputError(
            f"reading.reranker is {model!r}, as a bundle records it. Write that folder's path in its place."
        )
    name, _, revision = (model, "", "") if Path(model).expanduser().exists() else model.partition("@")
    if name == DEFAULT_RERANKER and not Path(name).is_dir():
        revision = revision or DEFAULT_REVISION
    with _worded_for_the_contract():
        return find_model(name, revision or None)


@contextmanager
def _worded_for_the_contract() -> Iterator[None]:
    """What finds and reads files words its remedies for the T5's flags."""
    try:
        yield
    except PipelineError as error:
        message = str(error).replace("--model", "reading.reranker").replace("--revision", "any @REVISION")
        raise type(error)(f"reading.reranker: {message.replace(DEFAULT_MODEL, DEFAULT_RERANKER)}") from None


def read_reranker_checkpoint(source: ModelSource, model: str) -> RerankerCheckpoint:
    with _worded_for_the_contract():
        if (config_file := source.file("config.json")) is None:
            raise BadInputError(f"{model} has no config.json. Name a folder that `save_pretrained` wrote.")
        settings = read_settings(source, model)
        config = read_config(read_json(config_file), model, settings.get("model_max_length"))
        tensors = _needed_tensors(stored_tensors(source, model), config, model)
        tokenizer_json = read_tokenizer(source, settings, model)
    try:
        tokenizer = PairTokenizer(tokenizer_json, config.shape)
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise BadInputError(
            f"The tokenizer of the reranker {model} cannot be used: {error}. Save the one that it was "
            "trained with beside its weights."
        ) from None
    return RerankerCheckpoint(config, tokenizer_json, tokenizer, source, tensors)


def with_reranker(contract: BundleContract, model: str) -> BundleContract:
    return contract.model_copy(update={"reading": contract.reading.model_copy(update={"reranker": model})})


def _needed_tensors(
    stored: dict[str, StoredTensor], config: BertConfig, model: str
) -> dict[str, StoredTensor]:
    stored = {_usual_name(name): tensor for name, tensor in stored.items()}
    remedy = "Save the whole BertForSequenceClassification again with `save_pretrained`."
    shapes = tensor_shapes(config)
    for name, shape in shapes.items():
        if (tensor := stored.get(name)) is None:
            raise BadInputError(f"{model} lacks the tensor {name}, which its config.json implies. {remedy}")
        if tensor.shape != shape:
            raise BadInputError(
                f"{model}: {name} is {tensor.shape}, but config.json implies {shape}. {remedy}"
            )
        if tensor.dtype not in DTYPES:
            raise BadInputError(f"{model}: {name} is {tensor.dtype}. Name an FP32, FP16 or BF16 checkpoint.")
    for name in sorted(stored.keys() - shapes.keys()):
        if name.startswith("encoder."):
            raise BadInputError(f"{model} holds {name}, for which its config.json has no place. {remedy}")
    return {name: stored[name] for name in shapes}


def _usual_name(name: str) -> str:
    """Checkpoints that came from TensorFlow have its names for a norm."""
    name = name.removeprefix("bert.")
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
