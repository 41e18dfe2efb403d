"""A checkpoint's generation_config.json. Its token ids are honoured; for all else the contract decides."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from build_engines.checkpoint.source import ModelSource
from build_engines.checkpoint.weight_files import read_json
from rag_generator.bundle.contract import BundleContract
from rag_generator.errors import BadInputError

_FILE = "generation_config.json"
# Settings of Transformers, each with the value at which it asks for nothing.
_NEUTRAL: dict[str, Any] = {
    "max_length": 20,
    "top_k": 50,
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences", "temperature", "top_p"), 1),
    **dict.fromkeys(("typical_p", "length_penalty", "repetition_penalty", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("do_sample", "early_stopping", "renormalize_logits", "remove_invalid_values"), False),
    **dict.fromkeys(("min_length", "min_new_tokens", "no_repeat_ngram_size", "diversity_penalty"), 0),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "bad_words_ids", "suppress_tokens")),
}
_TOKEN_IDS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id")
# Keys that start so are bookkeeping, or say how Transformers computes and what it returns beside the tokens.
_NO_EFFECT = (
    *("_", "transformers_version", "output_", "return_", "use_cache", "cache_", "low_memory"),
    *("assistant_", "num_assistant_", "target_lookbehind", "compile_", "disable_compile"),
)


@dataclass(frozen=True, slots=True)
class GenerationConfig:
    origin: str  # the file that Transformers would take the settings from
    token_ids: dict[str, int]  # in place of config.json's, under its keys
    stop_token_ids: tuple[int, ...]  # its other end tokens
    settings: dict[str, Any]  # those that would change what Transformers writes

    def warnings(self, contract: BundleContract) -> list[str]:
        warnings, overriding = [], _overriding(contract)
        for key, value in self.settings.items():
            start = f"Warning: {self.origin} sets {key} to {json.dumps(value)}"
            if key == "eos_token_id":
                end = self.token_ids[key]
                warnings.append(f"{start}, but the token {end}, which ends the prompt, ends an answer too.")
            elif key not in overriding:
                warnings.append(f"{start}, which is not supported, so answers may differ from Transformers'.")
            elif value != overriding[key][1]:
                warnings.append(
                    f"{start}, but the contract decides that. To follow it, set {overriding[key][0]}."
                )
        return warnings


def _overriding(contract: BundleContract) -> dict[str, tuple[str, Any]]:
    """A key of Transformers -> the contract's key, and the value of theirs that means the same as it."""
    ours = contract.generation
    return {
        "max_new_tokens": ("generation.max_tokens", ours.max_tokens),
        "max_length": ("generation.max_tokens", ours.max_tokens + 1),  # it counts the start token
        "num_beams": ("generation.beam_width", ours.beam_width),
        "do_sample": ("generation.temperature above 0", ours.temperature > 0),
        "temperature": ("generation.temperature", ours.temperature),
        "top_k": ("generation.top_k", ours.top_k),
        "top_p": ("generation.top_p", ours.top_p),
        "stop_strings": ("extraction.stop", list(contract.extraction.stop)),
    }


def read_generation_config(
    source: ModelSource, config: dict[str, Any], tokenizer_json: str, vocab_size: int, model: str
) -> GenerationConfig:
    """Without the file, Transformers takes the same keys from config.json, and so does this."""
    file = source.optional_file(_FILE)
    origin = _FILE if file else "config.json"
    fields = read_json(file) if file else {key: config.get(key) for key in (*_NEUTRAL, "eos_token_id")}

    def ids(holder: dict[str, Any], key: str, name: str = origin) -> list[int]:
        value = holder.get(key)
        values = [] if value is None else value if isinstance(value, list) else [value]
        for token in values:
            if type(token) is not int or not 0 <= token < vocab_size:
                raise BadInputError(
                    f"{model}: {key} in {name} has the id {token!r}, but the model has {vocab_size} tokens. "
                    "Give whole numbers from 0 to one less than that."
                )
        return values

    # One token ends both the prompt and the answer, so the tokenizer's own comes first.
    own = ids(config, "eos_token_id", "config.json") or [1]
    ends = ids(fields, "eos_token_id") or own
    end = (
        own[0] if ends == own[:1] else next((id_ for id_ in ends if id_ in _appended(tokenizer_json)), own[0])
    )
    starts = ids(fields, "decoder_start_token_id") or ids(fields, "bos_token_id")
    if len(starts) > 1:
        raise BadInputError(f"{model}: {origin} gives {starts} as the decoder's start. Give one token id.")
    settings = {
        key: value
        for key, value in fields.items()
        if value not in (None, [], _NEUTRAL.get(key)) and not key.startswith((*_TOKEN_IDS, *_NO_EFFECT))
    }
    return GenerationConfig(
        origin=origin,
        token_ids={"eos_token_id": end} | ({"decoder_start_token_id": starts[0]} if starts else {}),
        stop_token_ids=tuple(token for token in ends if token != end),
        settings=settings if end in ends else settings | {"eos_token_id": fields["eos_token_id"]},
    )


def _appended(tokenizer_json: str) -> set[int]:
    special = (json.loads(tokenizer_json).get("post_processor") or {}).get("special_tokens", {})
    return {token for entry in special.values() for token in entry["ids"]}


def with_stop_tokens(contract: BundleContract, token_ids: Iterable[int]) -> BundleContract:
    """A bundle keeps a checkpoint's other end tokens among its contract's stops."""
    stops = contract.extraction.stop_token_ids
    if not (more := [token for token in dict.fromkeys(token_ids) if token not in stops]):
        return contract
    extraction = dataclasses.replace(contract.extraction, stop_token_ids=(*stops, *more))
    return contract.model_copy(update={"extraction": extraction})
