"""A cross-encoder's tokenizer as Transformers loads it: tokenizer_config.json overrides tokenizer.json."""

import json
from typing import Any

from tokenizers.implementations import BertWordPieceTokenizer

from build_engines.checkpoint.source import ModelSource
from build_engines.checkpoint.weight_files import read_json
from rag_generator.errors import BadInputError

# tokenizer_config.json's key -> the normalizer's, and BertTokenizer's default
_NORMALIZER = {
    "do_lower_case": ("lowercase", True),
    "strip_accents": ("strip_accents", None),
    "tokenize_chinese_chars": ("handle_chinese_chars", True),
}
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")  # they take tokenizer.json as it is
_FIXED = {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]", "truncation_side": "right"}


def read_settings(source: ModelSource, model: str) -> dict[str, Any]:
    settings = read_json(file) if (file := source.optional_file("tokenizer_config.json")) else {}
    for key, usual in _FIXED.items():
        value = settings.get(key) or usual
        if (value := value.get("content") if isinstance(value, dict) else value) != usual:
            raise _refusal(model, f"sets {key} to {value!r}, and only {usual!r} is built")
    if "token_type_ids" not in settings.get("model_input_names", ["token_type_ids"]):
        raise _refusal(model, "leaves token_type_ids out of model_input_names, and pairs always have them")
    return settings


def read_tokenizer(source: ModelSource, settings: dict[str, Any], model: str) -> str:
    """The text of tokenizer.json: the file's own, unless the settings change it."""
    find = source.optional_file if source.is_at_hand("vocab.txt") else source.file
    if file := find("tokenizer.json"):
        definition, text = read_json(file), file.read_text(encoding="utf-8-sig")
    else:
        definition = json.loads(text := _converted(source, model))
        added = [token["content"] for token in settings.get("added_tokens_decoder", {}).values()]
        if lacking := [token for token in added if token not in definition["model"]["vocab"]]:
            raise _refusal(model, f"adds the token {lacking[0]!r}, which only a tokenizer.json can hold")
    normalizer = definition.get("normalizer") or {}
    if not settings or settings.get("tokenizer_class") in _GENERIC_CLASSES:
        return text
    wanted = {key: settings.get(name, default) for name, (key, default) in _NORMALIZER.items()}
    wanted |= {"type": "BertNormalizer", "clean_text": True}
    return text if normalizer == wanted else json.dumps(definition | {"normalizer": wanted})


def _converted(source: ModelSource, model: str) -> str:
    if (vocabulary := source.file("vocab.txt")) is None:
        raise BadInputError(
            f"{model} has neither tokenizer.json nor vocab.txt. Write its tokenizer beside the weights with "
            "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`."
        )
    try:
        return str(BertWordPieceTokenizer(str(vocabulary)).to_str())
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise BadInputError(f"{vocabulary} does not load ({error}). Save or download it again.") from None


def _refusal(model: str, found: str) -> BadInputError:
    return BadInputError(
        f"The tokenizer_config.json of {model} {found}. Name a cross-encoder with BERT's own tokenizer."
    )
