"""What a cross-encoder's config.json says of its BERT, and the tensors that follow from it."""

from dataclasses import dataclass
from typing import Any

from rag_generator.engines.arithmetic import MAX_KEYS
from rag_generator.engines.interface import RerankerShape
from rag_generator.errors import BadInputError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"
_ACTIVATIONS = {name: name for name in ("gelu", "gelu_new", "relu", "silu")}
_ACTIVATIONS |= {"gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "swish": "silu"}
_REMEDY = f"Name a BERT cross-encoder, such as {DEFAULT_RERANKER}."


@dataclass(frozen=True, slots=True)
class BertConfig:
    shape: RerankerShape
    feed_forward_size: int
    activation: str
    layer_norm_epsilon: float
    segments: int
    labels: int


def read_config(fields: dict[str, Any], model: str) -> BertConfig:
    """Read the keys as Transformers does, with its defaults. `model` names the checkpoint in errors."""

    def refuse(found: str) -> BadInputError:
        return BadInputError(f"The reranker {model} {found}. {_REMEDY}")

    def number(key: str, default: int, least: int = 1, most: int = 2**31) -> int:
        value = fields.get(key, default)
        if type(value) is not int or not least <= value <= most:
            raise refuse(f"has {key} = {value!r}, and only whole numbers from {least} to {most} are built")
        return value

    if (model_type := fields.get("model_type")) != "bert":
        raise refuse(f"has the model_type {model_type!r}, and only 'bert' is built")
    if (classes := fields.get("architectures")) and "BertForSequenceClassification" not in classes:
        raise refuse(f"is a {classes[0]}, and only a BertForSequenceClassification scores a pair")
    if fields.get("quantization_config"):
        raise refuse("is quantized already")
    if fields.get("position_embedding_type", "absolute") != "absolute" or fields.get("is_decoder"):
        raise refuse("has relative positions or causal attention, which are not built")
    if (activation := str(fields.get("hidden_act", "gelu"))) not in _ACTIVATIONS:
        raise refuse(f"uses the activation {activation!r}, which is none of {', '.join(_ACTIVATIONS)}")
    size, heads = number("hidden_size", 768), number("num_attention_heads", 12)
    if size % heads:
        raise refuse(f"has a hidden_size of {size}, which its {heads} heads cannot share")
    return BertConfig(
        shape=RerankerShape(
            vocab_size=number("vocab_size", 30522),
            model_size=size,
            heads=heads,
            head_size=size // heads,
            layers=number("num_hidden_layers", 12),
            max_tokens=number("max_position_embeddings", 512, least=8, most=MAX_KEYS),
        ),
        feed_forward_size=number("intermediate_size", 3072),
        activation=_ACTIVATIONS[activation],
        layer_norm_epsilon=float(fields.get("layer_norm_eps", 1e-12)),
        segments=number("type_vocab_size", 2, least=2),
        labels=number("num_labels", len(fields.get("id2label") or ()) or 2, most=2),
    )


def tensor_shapes(config: BertConfig) -> dict[str, tuple[int, ...]]:
    """Every tensor that is needed, under Transformers' names less `bert.`. Matrices are [outputs, inputs]."""
    size, wide = config.shape.model_size, config.feed_forward_size
    tables = {
        "word": config.shape.vocab_size,
        "position": config.shape.max_tokens,
        "token_type": config.segments,
    }
    modules: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (size,)}
    for layer in range(config.shape.layers):
        at = f"encoder.layer.{layer}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            modules[f"{at}.attention.{part}"] = (size, size)
        modules |= {f"{at}.attention.output.LayerNorm": (size,), f"{at}.intermediate.dense": (wide, size)}
        modules |= {f"{at}.output.dense": (size, wide), f"{at}.output.LayerNorm": (size,)}
    modules |= {"pooler.dense": (size, size), "classifier": (config.labels, size)}
    shapes: dict[str, tuple[int, ...]] = {
        f"embeddings.{name}_embeddings.weight": (count, size) for name, count in tables.items()
    }
    for name, sizes in modules.items():
        shapes |= {f"{name}.weight": sizes, f"{name}.bias": sizes[:1]}
    return shapes
