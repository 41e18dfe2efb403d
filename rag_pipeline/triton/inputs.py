"""Input tensors and request parameters -> requests, or a refusal that names the input."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from rag_generator.bundle.frozen import contract_keys
from rag_generator.errors import BadInputError
from rag_generator.limits import RowSize
from rag_generator.request import INPUTS, OPTIONS, Request
from rag_generator.serving.values import checked_request
from rag_generator.suggestions import closest

_LONGEST_NAME = 100
_OURS = {name: ours for ours, tensor in INPUTS.items() for name in (ours, *tensor.synonyms.split())}
_OURS["return_logits"] = "return_logits"
_CONTRACT_KEYS = {
    name: f"{key} under [{section}]"
    for section, keys in contract_keys().items()
    for key in keys
    for name in (key, f"{section}.{key}")
}
_UNSUPPORTED = frozenset(
    """repetition_penalty presence_penalty frequency_penalty repeat_penalty length_penalty len_penalty
    no_repeat_ngram_size min_length min_tokens min_new_tokens min_p typical_p n num_return_sequences
    early_stopping ignore_eos bad_words bad_words_list logit_bias logprobs prompt_logprobs return_log_probs
    echo return_full_text exclude_input_in_output include_stop_str_in_output skip_special_tokens pad_id
    decoder_text_input truncate truncate_prompt_tokens sampling_parameters diversity_penalty num_beam_groups
    beam_search_diversity_rate penalty_alpha response_format guided_json guided_regex grammar""".split()  # noqa: SIM905
)


def refuse_misplaced_options(parameters_json: str) -> None:
    """Triton files a JSON field that is no input under `parameters`, where it would be ignored.

    Other parameters pass: `stream`, forwarded headers, a gateway's own tags.
    """
    for given in json.loads(parameters_json or "{}"):
        _refuse_if_misplaced(given[:_LONGEST_NAME])


@lru_cache(maxsize=256)  # the same few pass in every request, and looking for a near name is slow
def _refuse_if_misplaced(given: str) -> None:
    name = given.lower().replace("-", "_")
    if name in _UNSUPPORTED:
        raise BadInputError(
            f"The parameter {given} is not supported; leave it out. The options are the inputs "
            f"{', '.join(OPTIONS)}."
        )
    if name not in _OURS and (key := _CONTRACT_KEYS.get(name)):
        instead = " To withhold doubtful answers by request, send the input min_confidence."
        raise BadInputError(
            f"{given} is a part of the bundle's contract, which no request can change; leave it out, and "
            f"build with {key} in --contract FILE." + (instead if "acceptance" in key else "")
        )
    if close := closest(name, _OURS, 0.88):
        ours = _OURS[close]
        raise BadInputError(
            f"{given} came as a request parameter, which would have no effect; send the input tensor "
            f'{ours} instead (in /generate, the JSON field "{ours}").'
        )


def timeout_of(microseconds: int, parameters_json: str) -> float:
    """Triton's `timeout` in seconds. /infer and gRPC give it as a field, and /generate as a parameter."""
    given = microseconds or json.loads(parameters_json or "{}").get("timeout", 0)
    if isinstance(given, bool) or not isinstance(given, int | float) or not given >= 0:
        raise BadInputError(f"timeout is {given!r:.40}; send a whole number of microseconds, or 0 for none.")
    return given / 1e6 or math.inf


class TensorRows:
    """A call's input tensors as its requests. A row is decoded when it is asked for."""

    def __init__(self, inputs: Mapping[str, NDArray[Any]]) -> None:
        # Numeric tensors are views of shared memory, which Triton reuses once `execute` returns.
        self._inputs = {
            name: array if array.dtype == object else array.copy() for name, array in inputs.items()
        }

    def __len__(self) -> int:
        return len(self._inputs.get("text_input", ()))

    def __getitem__(self, row: int) -> Request:
        fields: dict[str, Any] = {}
        for name in self._inputs.keys() & INPUTS:
            values = self._inputs[name][row].tolist()
            if self._inputs[name].dtype == object:
                values = [_decoded(value, name, at) for at, value in enumerate(values)]
            fields[name] = values[0] if INPUTS[name].width == 1 else values
        texts = [fields.pop(name, None) for name in ("text_input", "context", "titles")]
        request = checked_request(texts[0], texts[1], texts[2], fields)
        returns_logits = "return_logits" in self._inputs and self._inputs["return_logits"][row, 0]
        return replace(request, return_logits=True) if returns_logits else request

    def sizes(self) -> list[RowSize]:
        def size(row: int, *names: str) -> int:
            return sum(sum(map(len, self._inputs[name][row])) for name in names if name in self._inputs)

        lists = ("context", "stop_words", "stop_token_ids")
        widths = [self._inputs[name].shape[1] if name in self._inputs else 0 for name in lists]
        if "titles" in self._inputs:  # they may end in one entry of padding
            widths[0] = max(widths[0], self._inputs["titles"].shape[1] - 1)
        return [
            RowSize(size(row, "text_input", "context", "titles"), size(row, "stop_words"), *widths)
            for row in range(len(self))
        ]


def _decoded(value: bytes, name: str, at: int) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        place = name if name == "text_input" else f"{name}[{at}]"
        raise BadInputError(
            f"{place} is not valid UTF-8: byte {error.start} is 0x{value[error.start]:02x}. Send UTF-8."
        ) from None
