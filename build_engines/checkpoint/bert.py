"""A cross-encoder's checkpoint, checked when it is opened and read one tensor at a time."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers.implementations import BertWordPieceTokenizer

from build_engines.checkpoint.bert_config import (
    DEFAULT_RERANKER,
    DEFAULT_REVISION,
    BertConfig,
    read_config,
    tensor_shapes,
)
from build_engines.checkpoint.source import DEFAULT_MODEL, ModelSource, find_model
from build_engines.checkpoint.weight_files import DTYPES, StoredTensor, read_json, stored_tensors
from rag_generator.bundle.contract import BundleContract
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
        return hash_json({"config": settings, "tensors": digests})

    def identity(self) -> list[object]:
        """With the weight files' hashes, all of the checkpoint that a build depends on."""
        return [self.source.name, self.source.revision, asdict(self.config), self.tokenizer_json]

    def weight(self, name: str) -> NDArray[np.float32]:
        """A fresh copy of the tensor that `tensor_shapes` calls `name`."""
        return self._tensors[name].read()


def open_reranker_checkpoint(model: str) -> RerankerCheckpoint:
    """`model` is the contract's `reading.reranker`: a folder, a hub name, or NAME@REVISION."""
    if model == FROM_A_FOLDER:
        raise BadInputError(
            f"reading.reranker is {model!r}, as a bundle records it. Write that folder's path in its place."
        )
    name, _, revision = (model, "", "") if Path(model).expanduser().exists() else model.partition("@")
    if name == DEFAULT_RERANKER and not Path(name).is_dir():
        revision = revision or DEFAULT_REVISION
    try:
        source = find_model(name, revision or None)
        if (config_file := source.file("config.json")) is None:
            raise BadInputError(f"{model} has no config.json. Name a folder that `save_pretrained` wrote.")
        config = read_config(read_json(config_file), model)
        tensors = _needed_tensors(stored_tensors(source, model), config, model)
        tokenizer_json = _tokenizer_json(source, model)
    except PipelineError as error:  # what finds and reads files words its remedies for the T5's flags
        message = str(error).replace("--model", "reading.reranker").replace("--revision", "any @REVISION")
        message = message.replace(DEFAULT_MODEL, DEFAULT_RERANKER)
        raise type(error)(f"reading.reranker: {message}") from None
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


def _tokenizer_json(source: ModelSource, model: str) -> str:
    find = source.optional_file if source.is_at_hand("vocab.txt") else source.file
    if file := find("tokenizer.json"):
        read_json(file)
        return file.read_text(encoding="utf-8-sig")
    if (vocabulary := source.file("vocab.txt")) is None:
        raise BadInputError(
            f"{model} has neither tokenizer.json nor vocab.txt. Write its tokenizer beside the weights with "
            "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`."
        )
    settings = read_json(file) if (file := source.file("tokenizer_config.json")) else {}
    try:
        converted = BertWordPieceTokenizer(
            str(vocabulary),
            lowercase=settings.get("do_lower_case", True),
            strip_accents=settings.get("strip_accents"),
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        )
    except Exception as error:  # as above
        raise BadInputError(f"{vocabulary} does not load ({error}). Save or download it again.") from None
    return str(converted.to_str())
