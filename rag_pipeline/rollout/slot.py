"""One live server, as `check`, `compare` and `eval` talk to it."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rag_evaluation.questions import Question
from rag_generator.errors import BadInputError, EngineError, PipelineError, UnavailableError
from rag_generator.request import Answer
from rag_pipeline.client.tensors import read_answer, request_tensors, text_of
from rag_pipeline.client.transport import DeadModelError, ServerFullError, Tensors, Transport
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.divergence import Token, Trace
from rag_pipeline.rollout.matrix import Case
from rag_pipeline.triton.counting import GATE_REQUEST_PREFIX

_PROBE_SECONDS = 15.0  # probes pass any queue, so a healthy server needs a small part of this
_TRUE = np.array([[True]])
_NO_PASSAGES = Question("probe", "Is every model there?", (), None)
_TITLED = dataclasses.replace(_NO_PASSAGES, context=("Yes.",), titles=("Models",))


class SlotError(PipelineError):
    """A call that gave no result. `exit_status` is 1 where the server is at fault, else the cause's own."""

    def __init__(self, slot: "Slot", message: str, exit_status: int) -> None:
        super().__init__(message)
        self.slot = slot
        self.exit_status = exit_status


@dataclass(frozen=True, slots=True)
class TimedAnswer:
    answer: Answer
    seconds: float


class Slot:
    """Safe to share between threads. Every failure is a SlotError, with no credential in it."""

    def __init__(self, name: str, transport: Transport, secrets: list[str]) -> None:
        self.name = name
        self.url = transport.url
        self._transport = transport
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._calls = itertools.count(1)

    def probe(self) -> Description:
        """The server's description, once the process of each of its models has answered."""
        seconds = min(self._transport.timeout, _PROBE_SECONDS)
        inputs = _inputs(_NO_PASSAGES, {})
        with self._failing_as("to describe itself"):
            asking = {"text_input": inputs["text_input"], "describe": _TRUE}
            outputs = self._infer("rag_t5", asking, ["description"], seconds)
            description = self._read_description(outputs)
        # With no passages, a row goes through each ensemble's members but never waits for the decode loop.
        # A server that sheds even that is alive, and a liveness probe must not have it restarted.
        with self._failing_as("its probe"), suppress(ServerFullError):
            self._infer("rag_pipeline", inputs, ["status"], seconds)
            self._stream(inputs)
        return description

    def ask(self, case: Case) -> TimedAnswer:
        inputs = _inputs(case.question, case.options)
        with self._failing_as(f"on question {case.question.id} ({case.mode.name})"):
            start = time.perf_counter()
            if case.mode.stream_of:
                answer = self._stream(inputs)
            else:
                answer = read_answer(self._infer("rag_pipeline", inputs), 0)
            return TimedAnswer(answer, time.perf_counter() - start)

    def answer(self, question: Question, options: Mapping[str, float]) -> Answer:
        """With just these options. It waits for a full server, as `ask --input` does."""
        inputs, patience = _inputs(question, options), time.monotonic() + self._transport.timeout
        with self._failing_as(f"on {question.place or f'question {question.id}'}"):
            while True:
                try:
                    return read_answer(self._infer("rag_pipeline", inputs), 0)
                except ServerFullError:
                    if time.monotonic() > patience:
                        raise

    def lacks(self) -> list[str]:
        """This release's tensors that an older server or repository does not have."""
        answer = self.answer(_NO_PASSAGES, {})
        missing = [name for name, value in dataclasses.asdict(answer).items() if value is None]
        try:
            self.answer(_TITLED, {"max_tokens": 1})
        except SlotError as error:
            if error.exit_status != BadInputError.exit_status:
                raise
            missing.append("titles")
        return missing

    def trace(self, question: Question, options: Mapping[str, float]) -> Trace:
        """The ids and raw logits behind an answer. They are empty where the model was never asked."""
        inputs = {**_inputs(question, options), "return_logits": _TRUE}
        with self._failing_as(f"to give the logits of question {question.id}"):
            outputs = self._infer("rag_t5", inputs)
            if missing := {"input_ids", "output_ids", "logits"} - outputs.keys():
                raise UnavailableError(f"The reply has no {min(missing)}; check that it is this pipeline.")
        return read_trace(outputs)

    def _infer(
        self, model: str, inputs: Tensors, outputs: list[str] | None = None, seconds: float | None = None
    ) -> Tensors:
        return self._transport.infer(model, inputs, outputs, timeout=seconds, request_id=self._request_id())

    def _stream(self, inputs: Tensors) -> Answer:
        chunks = list(self._transport.stream("rag_pipeline_stream", inputs, request_id=self._request_id()))
        if not chunks or "status" not in chunks[-1] or not chunks[-1]["status"][0, 0]:
            raise EngineError("The stream ended without a status.")
        text = "".join(text_of(chunk["text_output"][0, 0]) for chunk in chunks if "text_output" in chunk)
        return dataclasses.replace(read_answer(chunks[-1], 0), text_output=text)

    def _request_id(self) -> str:
        return f"{GATE_REQUEST_PREFIX}{next(self._calls)}"

    def _read_description(self, outputs: Tensors) -> Description:
        try:
            return Description.model_validate_json(outputs["description"].flat[0])
        except (LookupError, ValueError):
            raise UnavailableError(
                f"{self.url} gave no description that this release can read; check that it is this pipeline."
            ) from None

    @contextmanager
    def _failing_as(self, doing: str) -> Iterator[None]:
        try:
            yield
        except DeadModelError as dead:
            model = self._without_secrets(dead.model)
            message = f"{self.name} is broken: the process of its model {model} has died. Restart {self.url}."
            raise SlotError(self, message, 1) from None
        except PipelineError as error:
            message = f"{self.name} failed {doing}. {self._without_secrets(str(error))}"
            raise SlotError(self, message, error.exit_status) from None

    def _without_secrets(self, message: str) -> str:
        """A gateway's refusal may quote what it was sent."""
        for secret in self._secrets:
            message = message.replace(secret, "[hidden]")
        return message


def _inputs(question: Question, options: Mapping[str, Any]) -> Tensors:
    contexts = None if question.context is None else [question.context]
    titles = [question.titles] if question.titles else None
    return request_tensors([question.question], contexts, options, titles)


def read_trace(outputs: Tensors) -> Trace:
    output = _tokens(outputs, "output")
    return Trace(_tokens(outputs, "input"), output, outputs["logits"][0, : len(output)])


def _tokens(outputs: Tensors, side: str) -> list[Token]:
    ids = [int(token_id) for token_id in outputs[f"{side}_ids"][0] if token_id >= 0]
    pieces = outputs.get(f"{side}_tokens")
    return [
        Token(token_id, None if pieces is None else text_of(pieces[0, index]))
        for index, token_id in enumerate(ids)
    ]
