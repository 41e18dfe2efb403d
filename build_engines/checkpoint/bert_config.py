"""What a cross-encoder's config.json says of its BERT, and the tensors that follow from it."""

import re
from dataclasses import dataclass
from typing import Any

from rag_generator.engines.arithmetic import MAX_KEYS
from rag_generator.engines.interface import RerankerShape
from rag_generator.errors import BadInputError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"
_ACTIVATIONS = {name: name for name in ("gelu", "gelu_new", "relu", "silu")}
_ACTIVATIONS |= {"gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "swish": "silu"}
_RELEVANT = re.compile(r"(label.)?1|(is.?)?(relevant|related|match|pos(itive)?|yes|true|entailment)")
_IRRELEVANT = re.compile(r"(label.)?0|neg(ative)?|false|no.*|irrelevant|unrelated|mismatch")
_REMEDY = f"Name a BERT cross-encoder, such as {DEFAULT_RERANKER}."


@dataclass(frozen=True, slots=True)
class BertConfig:
    shape: RerankerShape
    feed_forward_size: int
    activation: str
    layer_norm_epsilon: float
    segments: int
    positions: int
    label_signs: tuple[int, ...]  # the score is the sum of each label's logit times its sign


def read_config(fields: dict[str, Any], model: str, max_length: object = None) -> BertConfig:
    """Read the keys as Transformers does, with its defaults. `max_length` is the tokenizer's."""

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
    positions = number("max_position_embeddings", 512, least=8, most=MAX_KEYS)
    names = fields.get("id2label") or {}
    labels = [str(names.get(str(at), at)) for at in range(number("num_labels", len(names) or 2, most=2))]
    return BertConfig(
        shape=RerankerShape(
            vocab_size=number("vocab_size", 30522),
            model_size=size,
            heads=heads,
            head_size=size // heads,
            layers=number("num_hidden_layers", 12),
            max_tokens=max(8, min(positions, max_length)) if isinstance(max_length, int) else positions,
        ),
        feed_forward_size=number("intermediate_size", 3072),
        activation=_ACTIVATIONS[activation],
        layer_norm_epsilon=float(fields.get("layer_norm_eps", 1e-12)),
        segments=number("type_vocab_size", 2, least=2),
        positions=positions,
        label_signs=_label_signs(labels, model),
    )


def _label_signs(labels: list[str], model: str) -> tuple[int, ...]:
    """Of two labels, the score is the log-odds of the one whose name says "relevant"."""
    if len(labels) == 1:
        return (1,)
    first, second = (
        bool(_RELEVANT.fullmatch(name)) - bool(_IRRELEVANT.fullmatch(name)) for name in map(str.lower, labels)
    )
    if first == second:
        raise BadInputError(
            f"The reranker {model} has the labels {labels[0]!r} and {labels[1]!r}, which do not say which "
            "one is a relevant passage's. Name them 'relevant' and 'irrelevant' in config.json's id2label."
        )
    return (1, -1) if first > second else (-1, 1)


def tensor_shapes(config: BertConfig) -> dict[str, tuple[int, ...]]:
    """Every tensor that is needed, under Transformers' names less `bert.`. Matrices are [outputs, inputs]."""
    size, wide = config.shape.model_size, config.feed_forward_size
    tables = {
        "word": config.shape.vocab_size,
        "position": config.positions,
        "token_type": config.segments,
    }
    modules: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (size,)}
    for layer in range(config.shape.layers):
        at = f"encoder.layer.{layer}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            modules[f"{at}.attention.{part}"] = (size, size)
        modules |= {f"{at}.attention.output.LayerNorm": (size,), f"{at}.intermediate.dense": (wide, size)}
        modules |= {f"{at}.output.dense": (size, wide), f"{at}.output.LayerNorm": (size,)}
    modules |= {"pooler.dense": (size, size), "classifier": (len(config.label_signs), size)}
    shapes: dict[str, tuple[int, ...]] = {
        f"embeddings.{name}_embeddings.weight": (count, size) for name, count in tables.items()
    }
    for name, sizes in modules.items():
        shapes |= {f"{name}.weight": sizes, f"{name}.bias": sizes[:1]}
    return shapes
