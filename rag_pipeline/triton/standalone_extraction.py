"""`answer_extractor` behind any generator: one request's tensors -> one result a row."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import extractor
from rag_generator.errors import BadInputError
from rag_generator.limits import naming_row
from rag_generator.suggestions import closest
from rag_pipeline.triton.named_tokenizer import open_tokenizer

Tensors = Mapping[str, NDArray[Any]]

# One thread serves all requests, so these keep the most hostile one well under a minute.
MAX_ROW_BYTES = 4 << 20  # the candidates and the prompt
MAX_REQUEST_BYTES = 8 << 20
MAX_REQUEST_TOKENS = 1 << 19
MAX_CANDIDATES = 64
MAX_STOPS = 1000
MAX_STOP_BYTES = 256
# Each distinct list of delimiters and white-space stops is compiled, which is slow beside extracting.
MAX_COMPILED_CHARACTERS = 2048
_COST_OF_A_LIST = 32

_NEAR_THE_LIMIT = 0.75  # a beam's share is an estimate, and a cut-off text must not pass for a whole one

_COUNTS = ("max_tokens", "num_output_tokens")
_TEXTS = ("text_input", "prompt", "finish_reason", "delimiters", "stop_words")


class StandaloneExtraction:
    """`parameters` are config.pbtxt's: `contract` and `tokenizer`. Empty means unset."""

    def __init__(self, parameters: Mapping[str, str], model_folder: Path) -> None:
        fields = _contract_fields(parameters.get("contract") or "{}")
        try:
            self._contract = extractor.Contract(**fields)
        except extractor.RAGExtractorError as error:
            raise BadInputError(f"The parameter contract: {error}") from None
        self._tokenizer = open_tokenizer(parameters, model_folder)
        if self._tokenizer is not None:
            # The common delimiters are a net for any model, so only those that were chosen must be writable.
            self._refuse_unwritable(fields.get("delimiters", ()), self._contract.stop)

    def extract_rows(self, inputs: Tensors) -> list[extractor.Extraction]:
        rows = self._check(inputs)
        contracts = []
        for row in range(rows):
            with naming_row(row, rows):
                contracts.append(self._row_contract(inputs, row))
        _check_compiled_size(contracts, self._contract)
        results = []
        for row, contract in enumerate(contracts):
            with naming_row(row, rows):
                results.append(self._extract(inputs, row, contract))
        return results

    def _check(self, inputs: Tensors) -> int:
        """Hold a request to the limits before any of it is decoded. Returns its number of rows."""
        given = [name for name in ("text_input", "token_ids") if name in inputs]
        if len(given) != 1:
            found = "both text_input and token_ids" if given else "neither text_input nor token_ids"
            raise BadInputError(f"The request has {found}; send exactly one of them.")
        if "token_ids" in inputs and self._tokenizer is None:
            raise BadInputError(
                "token_ids needs a tokenizer; set the parameter tokenizer in answer_extractor's "
                "config.pbtxt, or send text_input."
            )
        if "stop_token_ids" in inputs and "text_input" in inputs and (inputs["stop_token_ids"] != -1).any():
            raise BadInputError("stop_token_ids has no effect on text_input; send token_ids, or stop_words.")
        if len(counts := [name for name in _COUNTS if name in inputs]) == 1:
            raise BadInputError(f"{counts[0]} alone shows no cut-off text; send {' and '.join(_COUNTS)}.")
        for name, most in (
            ("text_input", MAX_CANDIDATES),
            ("stop_words", MAX_STOPS),
            ("stop_token_ids", MAX_STOPS),
        ):
            if name in inputs:
                _at_most(f"{name} has {{}} entries a row", inputs[name].shape[1], most, "send fewer")
        if "token_ids" in inputs:
            _at_most(
                "token_ids has {} ids", inputs["token_ids"].size, MAX_REQUEST_TOKENS, "split the request"
            )
        size = sum(sum(map(len, inputs[name].flat)) for name in _TEXTS if name in inputs)
        _at_most("The rows hold {} bytes of text", size, MAX_REQUEST_BYTES, "split the request")
        return len(inputs[given[0]])

    def _row_contract(self, inputs: Tensors, row: int) -> extractor.Contract:
        """A row's delimiters replace the configured ones, and its stops are added to them."""
        longest = max(map(len, inputs["stop_words"][row]), default=0) if "stop_words" in inputs else 0
        _at_most("stop_words has an entry of {} bytes", longest, MAX_STOP_BYTES, "shorten it")
        delimiters, stops = (
            list(filter(None, _texts(inputs, name, row))) for name in ("delimiters", "stop_words")
        )
        ids = (
            [i for i in inputs["stop_token_ids"][row].tolist() if i != -1]
            if "stop_token_ids" in inputs
            else []
        )
        if not (delimiters or stops or ids):
            return self._contract
        try:
            return dataclasses.replace(
                self._contract,
                delimiters=delimiters or self._contract.delimiters,
                stop=[*self._contract.stop, *stops],
                stop_token_ids=[*self._contract.stop_token_ids, *ids],
            )
        except extractor.RAGExtractorError as error:
            raise BadInputError(str(error)) from None

    def _extract(self, inputs: Tensors, row: int, contract: extractor.Contract) -> extractor.Extraction:
        size = sum(sum(map(len, inputs[name][row])) for name in ("text_input", "prompt") if name in inputs)
        _at_most("text_input and prompt hold {} bytes", size, MAX_ROW_BYTES, "send less text")
        candidates = _candidates(inputs, row)
        reasons = _texts(inputs, "finish_reason", row) or _counted_reasons(inputs, row, candidates)
        try:
            return extractor.extract(
                candidates,
                contract,
                prompt="".join(_texts(inputs, "prompt", row)),
                finish_reason=reasons[0] if len(reasons) == 1 else reasons,
                tokenizer=self._tokenizer,
            )
        except extractor.RAGExtractorError as error:
            raise BadInputError(f"{'token_ids: ' * ('token_ids' in inputs)}{error}") from None

    def _refuse_unwritable(self, delimiters: Any, stops: Any) -> None:
        if lost := extractor.unwritable(extractor.Contract(delimiters, stops), self._tokenizer):
            raise BadInputError(
                f"The parameter contract names {', '.join(map(repr, lost))}, which the tokenizer cannot "
                "write, so its model never will. Choose delimiters and stops that it can."
            )


def _candidates(inputs: Tensors, row: int) -> list[Any]:
    if "text_input" in inputs:
        # A generator that was cut off may end inside a character, so its bytes are decoded forgivingly.
        return [bytes(text) for text in inputs["text_input"][row]]
    ids = inputs["token_ids"][row].tolist()
    while ids and ids[-1] == -1:
        ids.pop()
    return [ids]


def _counted_reasons(inputs: Tensors, row: int, candidates: list[Any]) -> list[str]:
    """For a generator that counts its tokens and gives no finish reason, as TensorRT-LLM's does."""
    if "max_tokens" not in inputs:
        return ["stop"]
    most, written = (int(inputs[name][row].flat[0]) for name in _COUNTS)
    if most < 1 or written < 0:
        raise BadInputError(f"max_tokens is {most} and num_output_tokens {written}; send counts of tokens.")
    if written < most or written >= most * len(candidates):
        return ["stop" if written < most else "length"]
    # The count is the sum over the beams, so it is shared out by their lengths.
    size = sum(map(len, candidates))
    return ["length" if written * len(one) >= _NEAR_THE_LIMIT * most * size else "stop" for one in candidates]


def _texts(inputs: Tensors, name: str, row: int) -> list[str]:
    try:
        return [value.decode() for value in inputs[name][row]] if name in inputs else []
    except UnicodeDecodeError as error:
        raise BadInputError(
            f"{name} is not valid UTF-8 at byte {error.start} of an entry; send UTF-8."
        ) from None


def _at_most(finding: str, value: int, most: int, remedy: str) -> None:
    if value > most:
        raise BadInputError(f"{finding.format(f'{value:,}')}, above the limit of {most:,}; {remedy}.")


def _check_compiled_size(contracts: list[extractor.Contract], configured: extractor.Contract) -> None:
    lists = {(*c.delimiters, *filter(str.isspace, c.stop)) for c in set(contracts) - {configured}}
    size = sum(_COST_OF_A_LIST + sum(map(len, entries)) for entries in lists)
    _at_most(
        f"The rows' distinct lists of delimiters and white-space stop_words come to {{}} characters "
        f"(each list counts {_COST_OF_A_LIST} more)",
        size,
        MAX_COMPILED_CHARACTERS,
        "send fewer, or split the request",
    )


def _contract_fields(text: str) -> dict[str, Any]:
    example = """write a JSON object, such as {"delimiters": ["Answer:"], "pick": "first"}"""
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise BadInputError(f"The parameter contract is not JSON ({error}); {example}.") from None
    if not isinstance(fields, dict):
        raise BadInputError(f"The parameter contract is {text}; {example}.")
    known = [field.name for field in dataclasses.fields(extractor.Contract)]
    for key in fields.keys() - known:
        close = closest(key, known, 0.6)
        hint = f"Did you mean {close}?" if close else f"Choose from: {', '.join(known)}."
        raise BadInputError(f"The parameter contract has no key {key}. {hint}")
    return fields
