"""Input tensors and request parameters -> requests, or a refusal that names the input."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from generator.bundle.contract import Limits
from generator.decoding.options import check_limit
from generator.errors import BadInputError
from generator.request import Request
from generator.suggestions import closest

_SCALARS = ("max_tokens", "beam_width", "temperature", "top_k", "top_p", "seed", "return_logits")
_OURS = (*_SCALARS, "text_input", "context", "stop_words", "stop_token_ids")
# Other servers' names for our inputs.
_SYNONYMS = {
    name: ours
    for ours, names in {
        "max_tokens": "max_new_tokens max_length max_output_tokens max_completion_tokens max_output_len "
        "request_output_len num_predict n_predict",
        "beam_width": "use_beam_search num_beams beam_size best_of",
        "temperature": "do_sample sampling_temperature",
        "top_k": "runtime_top_k sampling_topk",
        "top_p": "runtime_top_p sampling_topp",
        "seed": "random_seed",
        "stop_words": "stop stop_sequences stop_sequence stop_strings stop_words_list",
        "stop_token_ids": "end_id eos_token_id",
        "context": "contexts passage passages documents",
        "text_input": "prompt question query inputs",
    }.items()
    for name in names.split()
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
        name = given.lower().replace("-", "_")
        if name in _UNSUPPORTED:
            raise BadInputError(
                f"The parameter {given} is not supported; leave it out. The options are the inputs "
                "max_tokens, beam_width, temperature, top_k, top_p, seed, stop_words and stop_token_ids."
            )
        if close := closest(name, [*_OURS, *_SYNONYMS], 0.88):
            ours = _SYNONYMS.get(close, close)
            raise BadInputError(
                f"{given} came as a request parameter, which would have no effect; send the input tensor "
                f'{ours} instead (in /generate, the JSON field "{ours}").'
            )


def check_sizes(inputs: Mapping[str, NDArray[Any]], limits: Limits) -> int:
    """Hold a request to the limits before any of it is decoded. Returns its bytes of text."""
    if "text_input" not in inputs or not len(inputs["text_input"]):
        raise BadInputError("text_input is missing; send a question.")
    rows = len(inputs["text_input"])
    check_limit("text_input has {} rows", rows, limits, "max_rows", "split the request")
    for name, limit in (
        ("context", "max_passages"),
        ("stop_words", "max_stops"),
        ("stop_token_ids", "max_stops"),
    ):
        if name in inputs:
            check_limit(name + " has {} entries a row", inputs[name].shape[1], limits, limit, "send fewer")
    total = 0
    for row in range(rows):
        size = sum(sum(map(len, inputs[name][row])) for name in ("text_input", "context") if name in inputs)
        with naming_row(row, rows):
            check_limit(
                "text_input and context hold {} bytes", size, limits, "max_text_bytes", "send less text"
            )
        total += size + (sum(map(len, inputs["stop_words"][row])) if "stop_words" in inputs else 0)
    check_limit("The rows hold {} bytes of text", total, limits, "max_request_bytes", "split the request")
    return total


def read_request(inputs: Mapping[str, NDArray[Any]], row: int) -> Request:
    def texts(name: str) -> tuple[str, ...]:
        return tuple(_decoded(value, name, at) for at, value in enumerate(inputs[name][row]))

    stop_token_ids = inputs["stop_token_ids"][row].tolist() if "stop_token_ids" in inputs else []
    return Request(
        question=texts("text_input")[0],
        context=texts("context") if "context" in inputs else None,
        stop_words=tuple(filter(None, texts("stop_words"))) if "stop_words" in inputs else (),
        stop_token_ids=tuple(token_id for token_id in stop_token_ids if token_id != -1),
        **{name: inputs[name][row, 0].item() for name in _SCALARS if name in inputs},
    )


@contextlib.contextmanager
def naming_row(row: int, rows: int) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise (BadInputError(f"Row {row}: {error}") if rows > 1 else error) from None


def _decoded(value: bytes, name: str, at: int) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        place = name if name == "text_input" else f"{name}[{at}]"
        raise BadInputError(
            f"{place} is not valid UTF-8: byte {error.start} is 0x{value[error.start]:02x}. Send UTF-8."
        ) from None
