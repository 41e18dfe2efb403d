"""`rag_t5`: turns tensors into calls of the service. It returns from `execute` at once, and answers later."""

import ctypes
import json
import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rag_generator.bundle.golden_check import GoldenVerdict
from rag_generator.decoding.job import Job
from rag_generator.engines.tensorrt.ignored_variables import ignored_variable_warnings
from rag_generator.errors import BadInputError, PipelineError
from rag_generator.serving.settings import read_settings
from rag_generator.stored_service import StoredService
from rag_pipeline.triton import backend, logs
from rag_pipeline.triton.inputs import TensorRows, refuse_misplaced_options, timeout_of
from rag_pipeline.triton.mailboxes import Mailboxes
from rag_pipeline.triton.metrics import GeneratorMetrics
from rag_pipeline.triton.outputs import text_column
from rag_pipeline.triton.plan_calls import plan_call
from rag_pipeline.triton.responders import Responder, StreamResponder

_REPLY_SECONDS = 0.01  # of a request's timeout, for its way through Triton and the extractor


class GeneratorModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        self._metrics: GeneratorMetrics | None = None
        # The stub decodes file names as ASCII, so a name with accents must go back to its bytes first.
        folder = Path(os.fsdecode(args["model_repository"].encode()), args["model_version"], "bundle")
        try:
            for warning in ignored_variable_warnings(os.environ):
                logs.log_event("warning", "ignored_variable", message=warning)
            settings = read_settings(backend.config_parameters(args), os.environ)
            self._service = StoredService(folder, settings, plan_call, self._announce)
        except PipelineError as error:
            logs.log_event("error", "load_refused", message=str(error))
            raise error.with_traceback(None) from None
        self._mailboxes = Mailboxes()
        ctypes.CDLL(None).malloc_trim(0)  # loading freed megabytes that the decode thread cannot reuse
        # The decode thread gives up the GIL at each engine call, and by default waits 5 ms to get it back.
        sys.setswitchinterval(0.0005)

    def execute(self, requests: Sequence[Any]) -> None:
        for request in requests:
            responder = None
            try:
                inputs = backend.inputs_of(request)
                owner, stream = _stream_address(inputs)
                responder = (
                    StreamResponder(request, self._mailboxes, owner, stream) if stream else Responder(request)
                )
                if owner and not stream:
                    self._mailboxes.poll(owner, partial(_send_progress, responder))
                else:
                    refuse_misplaced_options(request.parameters())
                    self._accept(responder, inputs, timeout_of(request.timeout(), request.parameters()))
            except Exception as error:
                self._fail(responder or Responder(request), error)

    def finalize(self) -> None:
        self._service.close()
        self._mailboxes.close()
        if self._metrics:
            self._metrics.close()

    def _announce(self, service: StoredService, verdict: GoldenVerdict) -> None:
        if verdict.warning:
            logs.log_event("warning", "golden_logits", message=verdict.warning)
        bundle_id, index_id = (
            service.bundle.manifest.bundle_id,
            service.index.index_id if service.index else "",
        )
        self._metrics = GeneratorMetrics(
            bundle_id, verdict.digest, index_id, service.contract.reading.reranker
        )
        logs.log_event(
            "info",
            "loaded",
            bundle_id=bundle_id,
            index_id=index_id,
            golden_digest=verdict.digest,
            runs_on=getattr(service.engine, "runs_on", ""),
        )

    def _accept(self, responder: Responder, inputs: backend.Tensors, timeout: float) -> None:
        if "describe" in inputs and inputs["describe"].any():
            self._service.describe().add_done_callback(
                partial(self._describe, responder, len(inputs["describe"]))
            )
            return
        rows = TensorRows(inputs)
        responder.check_outputs("return_logits" in inputs and bool(inputs["return_logits"].any()))
        done = self._service.submit(rows, rows.sizes(), responder.on_text, timeout - _REPLY_SECONDS)
        done.add_done_callback(partial(self._finish, responder))

    def _finish(self, responder: Responder, done: Future[list[Job]]) -> None:
        try:
            jobs = done.result()
            assert self._metrics
            for job in jobs:
                self._metrics.generated(job.generation, responder.request_id)
            responder.succeed(jobs, self._service)
        except Exception as error:
            self._fail(responder, error)

    def _describe(self, responder: Responder, rows: int, description: Future[str]) -> None:
        try:
            in_flight = np.full((rows, 1), self._service.in_flight, dtype=np.int32)
            responder.send(
                {"description": text_column([description.result()] * rows), "in_flight": in_flight}
            )
        except Exception as error:
            self._fail(responder, error)

    def _fail(self, responder: Responder, error: Exception) -> None:
        logs.log_failure(error, responder.request_id, responder.parameters)
        try:
            if self._metrics:
                self._metrics.failed(error, responder.request_id)
        finally:
            responder.fail(error)


def _stream_address(inputs: backend.Tensors) -> tuple[str, str]:
    """`rag_t5_stream`'s owner and stream ids. An owner alone asks for progress."""
    if "stream_address" not in inputs:
        return "", ""
    try:
        owner, stream = json.loads(inputs["stream_address"][0, 0])
    except (ValueError, TypeError, IndexError):
        raise BadInputError(
            "stream_address is internal; leave it out, and call rag_pipeline_stream."
        ) from None
    return str(owner), str(stream)


def _send_progress(responder: Responder, progress: str) -> None:
    try:
        responder.send({"stream_progress": text_column([progress])})
    except Exception as error:  # the owner's next poll misses these streams, and starts them again
        logs.log_failure(error, responder.request_id, responder.parameters)
