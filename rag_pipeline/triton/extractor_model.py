"""`answer_extractor` and `answer_extractor_stream`. Neither needs a bundle, and neither keeps any state."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rag_generator.answering.answer import answer_of
from rag_generator.answering.stream import last_piece
from rag_generator.decoding.generation import Generation
from rag_generator.errors import BadInputError
from rag_generator.request import Answer
from rag_pipeline.triton import backend
from rag_pipeline.triton.logs import log_answer
from rag_pipeline.triton.metrics import ExtractionMetrics
from rag_pipeline.triton.outputs import UNFINISHED, answer_tensors, text_column, text_rows
from rag_pipeline.triton.standalone_extraction import StandaloneExtraction


class ExtractorModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        folder = Path(os.fsdecode(args["model_repository"].encode()))
        self._standalone = StandaloneExtraction(backend.config_parameters(args), folder)
        self._metrics = ExtractionMetrics(args["model_name"])

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def finalize(self) -> None:
        self._metrics.close()

    def _respond(self, request: Any) -> Any:
        request_id, wanted = backend.request_id(request), request.requested_output_names()
        if backend.is_probe(request_id):
            return backend.reply({}, ())
        try:
            inputs = backend.inputs_of(request)
            if "draft" in inputs:
                answers = [_answer(text, request) for text in inputs["draft"][:, 0]]
                tensors = answer_tensors(answers, wanted)
                for answer in answers:
                    self._metrics.answered(answer, request_id)
            else:
                tensors = self._extract(inputs, request_id)
            return backend.reply(tensors, wanted)
        except Exception as error:
            return backend.error_reply(error, request_id)

    def _extract(self, inputs: backend.Tensors, request_id: str) -> dict[str, Any]:
        """With `max_batch_size: 0`, tensors have no axis of rows."""
        if any(tensor.ndim == 1 for tensor in inputs.values()):
            row = self._extract({name: tensor[None] for name, tensor in inputs.items()}, request_id)
            return {name: tensor[0] for name, tensor in row.items()}
        results = self._standalone.extract_rows(inputs)
        for result in results:
            self._metrics.extracted(result.status, result.method, request_id)
        return {
            "text_output": text_column(result.answer or "" for result in results),
            "status": text_column(result.status for result in results),
            "method": text_column(result.method for result in results),
            "citations": text_rows(result.citations for result in results),
        }


class StreamExtractorModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        self._metrics = ExtractionMetrics(args["model_name"])

    def execute(self, requests: Sequence[Any]) -> None:
        for request in requests:
            request_id, wanted = backend.request_id(request), request.requested_output_names()
            try:
                inputs = backend.inputs_of(request)
                piece = None if backend.is_probe(request_id) else self._piece(inputs, request)
                response = backend.reply(answer_tensors([piece], wanted), wanted) if piece else None
            except Exception as error:
                response = backend.error_reply(error, request_id)
            request.get_response_sender().send(response, backend.FINAL)

    def finalize(self) -> None:
        self._metrics.close()

    def _piece(self, inputs: backend.Tensors, request: Any) -> Answer:
        finished, text = inputs["draft"][0, 0], inputs["progress"][0, 0].decode()
        if not finished:
            return replace(UNFINISHED, text_output=text)
        whole = _answer(finished, request)
        self._metrics.answered(whole, backend.request_id(request))
        return replace(whole, text_output=last_piece(whole.text_output, text))


def _answer(text: bytes, request: Any) -> Answer:
    try:
        generation = Generation.from_json(text)
    except (ValueError, TypeError, KeyError):
        raise BadInputError("draft is internal, and this one is not rag_t5's; send text_input.") from None
    answer = answer_of(generation)
    log_answer(answer, generation.seconds, backend.request_id(request), request.parameters())
    return answer
