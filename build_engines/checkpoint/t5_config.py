"""What a checkpoint's config.json says of its T5, and the tensors that follow from it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from rag_generator.engines.interface import ModelShape
from rag_generator.errors import BadInputError

ACTIVATIONS = ("relu", "gelu", "gelu_new", "silu")
_SAME_FUNCTION = {"gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "swish": "silu"}
_GENERATORS = {"T5ForConditionalGeneration", "T5WithLMHeadModel"}
_REMEDY = "Name a T5 1.0, T5 1.1 or Flan-T5 checkpoint, such as google/flan-t5-small."


@dataclass(frozen=True, slots=True)
class T5Config:
    shape: ModelShape
    feed_forward_size: int
    gated: bool
    activation: str  # one of ACTIVATIONS; gelu_new is the tanh form
    relative_buckets: int
    relative_max_distance: int
    layer_norm_epsilon: float
    scale_decoder_output: bool  # by model_size ** -0.5, before the output weights

    def identity(self) -> dict[str, Any]:
        """What stored hashes cover. A new field needs a default, at which it is left out of them."""
        return _without_defaults(self) | {"shape": _without_defaults(self.shape)}


def _without_defaults(record: T5Config | ModelShape) -> dict[str, Any]:
    values = {field: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {field.name: value for field, value in values.items() if value != field.default}


def read_config(fields: dict[str, Any], model: str) -> T5Config:
    """Read the keys as Transformers does, with its defaults. `model` names the checkpoint in errors."""
    _refuse_other_architectures(fields, model)

    def number(key: str, default: int, least: int = 1) -> int:
        value = default if fields.get(key) is None else fields[key]
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if type(value) is not int or value < least:
            raise BadInputError(
                f"{model}: {key} in config.json is {value!r}; it must be one whole number, {least} or more."
            )
        return value

    layers = number("num_layers", 6)
    gated, activation = _feed_forward(fields, model)
    return T5Config(
        shape=ModelShape(
            vocab_size=number("vocab_size", 32128),
            model_size=number("d_model", 512),
            heads=number("num_heads", 8),
            head_size=number("d_kv", 64),
            encoder_layers=layers,
            decoder_layers=number("num_decoder_layers", layers),
            start_token_id=number("decoder_start_token_id", number("pad_token_id", 0, least=0), least=0),
            end_token_id=number("eos_token_id", 1, least=0),
        ),
        feed_forward_size=number("d_ff", 2048),
        gated=gated,
        activation=activation,
        relative_buckets=number("relative_attention_num_buckets", 32),
        relative_max_distance=number("relative_attention_max_distance", 128),
        layer_norm_epsilon=float(fields.get("layer_norm_epsilon", 1e-6)),
        # Transformers 4 infers the scaling from the tying; 5 always says "tied", and adds a key of its own.
        scale_decoder_output=bool(
            fields.get("scale_decoder_outputs", fields.get("tie_word_embeddings") is not False)
        ),
    )


def _refuse_other_architectures(fields: dict[str, Any], model: str) -> None:
    if (model_type := fields.get("model_type")) != "t5":
        raise BadInputError(f"{model} has the model_type {model_type!r}, and only 't5' is built. {_REMEDY}")
    classes = fields.get("architectures")
    if classes and _GENERATORS.isdisjoint(classes):
        raise BadInputError(
            f"{model} is a {classes[0]}, and only a T5ForConditionalGeneration writes text. {_REMEDY}"
        )
    if fields.get("quantization_config"):
        raise BadInputError(f"{model} is quantized already. Name the FP32, FP16 or BF16 checkpoint instead.")


def _feed_forward(fields: dict[str, Any], model: str) -> tuple[bool, str]:
    kind = str(fields.get("feed_forward_proj", "relu"))
    named = fields.get("dense_act_fn", "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"))
    activation = _SAME_FUNCTION.get(named, named)
    if activation not in ACTIVATIONS:
        raise BadInputError(f"{model} uses the activation {named!r}; supported are {', '.join(ACTIVATIONS)}.")
    return bool(fields.get("is_gated_act", kind.startswith("gated-"))), activation


def tensor_shapes(config: T5Config) -> dict[str, tuple[int, ...]]:
    """Every tensor that the model needs, under Transformers' names. Matrices are [outputs, inputs]."""
    shape, hidden = config.shape, config.feed_forward_size
    size, inner = shape.model_size, shape.heads * shape.head_size
    attention = {"q": (inner, size), "k": (inner, size), "v": (inner, size), "o": (size, inner)}
    feed_forward = dict.fromkeys(("wi_0", "wi_1") if config.gated else ("wi",), (hidden, size))
    parts = {
        "SelfAttention": attention,
        "EncDecAttention": attention,
        "DenseReluDense": feed_forward | {"wo": (size, hidden)},
    }
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("shared", "lm_head"), (shape.vocab_size, size))
    for stack, layers, names in (
        ("encoder", shape.encoder_layers, ("SelfAttention", "DenseReluDense")),
        ("decoder", shape.decoder_layers, tuple(parts)),
    ):
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        shapes |= {bias: (config.relative_buckets, shape.heads), f"{stack}.final_layer_norm": (size,)}
        for block in range(layers):
            for position, part in enumerate(names):
                prefix = f"{stack}.block.{block}.layer.{position}"
                shapes[f"{prefix}.layer_norm"] = (size,)
                shapes |= {f"{prefix}.{part}.{name}": sizes for name, sizes in parts[part].items()}
    return {f"{name}.weight": sizes for name, sizes in shapes.items()}
