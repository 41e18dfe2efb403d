"""`rag_t5_stream`: starts each stream in `rag_t5`, and turns the progress that it fetches into chunks."""

import itertools
import json
import math
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import triton_python_backend_utils as pb_utils

from rag_generator.answering.stream import AnswerStream
from rag_generator.decoding.generation import Generation
from rag_generator.errors import BadInputError, PipelineError, UnavailableError
from rag_pipeline.triton import backend
from rag_pipeline.triton.inputs import refuse_misplaced_options, timeout_of
from rag_pipeline.triton.logs import forwarded_id
from rag_pipeline.triton.mailboxes import Update
from rag_pipeline.triton.outputs import text_column

_ERRORS = {error.__name__: error for error in (BadInputError, UnavailableError)}
_MOST_STARTS = 3
_PAUSE_SECONDS = 0.2
_LONGEST_TIMEOUT = 1e6  # seconds; a longer one is none


@dataclass(slots=True)
class _Stream:
    sender: Any
    request_id: str
    parameters: dict[str, str]  # the caller's own id, for the log
    inputs: backend.Tensors  # kept to start again from, should `rag_t5` be reloaded
    deadline: float = math.inf
    starts: int = 0
    is_started: bool = False
    answer: AnswerStream | None = None
    bundle_id: str = ""
    fed: int = 0  # the characters of the first try that `answer` has had
    sent: list[str] = field(default_factory=list)


class StreamModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        self._owner = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._streams: dict[str, _Stream] = {}
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="progress", daemon=True)
        self._thread.start()

    def execute(self, requests: Sequence[Any]) -> None:
        for request in requests:
            if backend.is_probe(backend.request_id(request)):
                request.get_response_sender().send(None, backend.FINAL)
                continue
            key = str(next(self._numbers))
            stream = _Stream(request.get_response_sender(), backend.request_id(request), {}, {})
            with self._changed:
                self._streams[key] = stream
            try:
                refuse_misplaced_options(request.parameters())
                stream.parameters = forwarded_id(request.parameters())
                stream.deadline = time.monotonic() + timeout_of(request.timeout(), request.parameters())
                stream.inputs = {name: array.copy() for name, array in backend.inputs_of(request).items()}
                if (rows := len(stream.inputs.get("text_input", ()))) != 1:
                    raise BadInputError(
                        f"text_input has {rows} rows, and a stream takes 1; open one for each."
                    )
                self._start(key, stream)
            except Exception as error:
                self._end(key, backend.error_reply(error, stream.request_id))

    def finalize(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _start(self, key: str, stream: _Stream) -> None:
        stream.starts += 1
        self._call(stream.inputs, key, stream)
        with self._changed:
            stream.is_started = True
            self._changed.notify()

    def _call(self, inputs: backend.Tensors, key: str = "", stream: _Stream | None = None) -> Any:
        seconds = stream.deadline - time.monotonic() if stream else math.inf
        address = text_column([json.dumps([self._owner, key])])
        response = pb_utils.InferenceRequest(
            model_name="rag_t5",
            request_id=stream.request_id if stream else "",
            parameters=stream.parameters if stream else {},
            timeout=int(max(seconds * 1e6, 1)) if seconds < _LONGEST_TIMEOUT else 0,  # BLS inherits none
            requested_output_names=["stream_progress"],
            inputs=backend.to_triton({**inputs, "stream_address": address}),
        ).exec()
        if response.has_error():
            raise UnavailableError(f"rag_t5 did not answer ({response.error().message()}); try again.")
        return response

    def _run(self) -> None:
        while True:
            with self._changed:
                while not (awaited := [key for key, stream in self._streams.items() if stream.is_started]):
                    if self._closing:
                        return
                    self._changed.wait()
            self._fetch(awaited)

    def _fetch(self, awaited: list[str]) -> None:
        try:
            response = self._call({"text_input": text_column([""])})
            progress = json.loads(
                pb_utils.get_output_tensor_by_name(response, "stream_progress").as_numpy()[0, 0]
            )
        except Exception:  # starting the streams again reports the cause to each of them
            progress = {"news": {}, "open": []}
            time.sleep(_PAUSE_SECONDS)
        lost = set(awaited).difference(progress["open"], progress["news"])
        for key in (*progress["news"], *lost):
            if stream := self._streams.get(key):
                try:
                    if key in lost:
                        self._start_again(key, stream)
                    else:
                        self._relay(key, stream, progress["news"][key])
                except Exception as error:
                    self._end(key, backend.error_reply(error, stream.request_id))

    def _start_again(self, key: str, stream: _Stream) -> None:
        """The same request gives the same bits, so a new instance of `rag_t5` can take a stream over."""
        if stream.starts == _MOST_STARTS:
            raise UnavailableError(f"rag_t5 lost this stream {_MOST_STARTS} times; try again.")
        self._start(key, stream)

    def _relay(self, key: str, stream: _Stream, update: Update) -> None:
        if "error" in update:
            raise _ERRORS.get(update["kind"], PipelineError)(update["error"])
        if text := update.get("finished") or update.get("unfinished"):
            generation = Generation.from_json(text)
            if stream.fed and generation.bundle_id != stream.bundle_id:
                raise UnavailableError("The server changed bundles during this stream; try again.")
            if "finished" in update:
                self._end(key, _chunk(text, "".join(stream.sent)))
                return
            if not stream.fed:
                stream.answer, stream.bundle_id = AnswerStream(generation), generation.bundle_id
        new = ""
        for start, piece in update["pieces"]:
            # A stream that started again repeats itself. After a lost reply, only its end can go on.
            if start <= stream.fed + len(new):
                new += piece[stream.fed + len(new) - start :]
        stream.fed += len(new)
        if stream.answer and (piece := stream.answer.feed(new)):
            stream.sent.append(piece)
            stream.sender.send(_chunk("", piece))

    def _end(self, key: str, response: Any) -> None:
        with self._changed:
            stream = self._streams.pop(key, None)
        if stream:
            stream.sender.send(response, backend.FINAL)


def _chunk(finished: str, text: str) -> Any:
    """A new piece of the answer or, at the end, the generation and all that was sent."""
    tensors = {"draft": text_column([finished]), "progress": text_column([text])}
    return backend.reply(tensors, tensors)
