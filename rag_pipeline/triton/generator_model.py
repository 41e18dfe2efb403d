"""`rag_t5`: returns from `execute` at once, and answers from the decode thread."""

import json
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from generator.bundle.golden_check import check_golden_logits
from generator.decoding.job import Job
from generator.decoding.options import check_logit_steps
from generator.decoding.scheduler import Scheduler, Submission
from generator.engines.interface import Engine
from generator.engines.runtimes import RUNTIMES
from generator.errors import BadInputError, BundleError, EngineError, PipelineError, UnavailableError
from generator.pipeline import Pipeline
from rag_pipeline.triton import backend, logs
from rag_pipeline.triton.calls import Call, StreamCall
from rag_pipeline.triton.description import describe
from rag_pipeline.triton.inputs import check_sizes, naming_row, read_request, refuse_misplaced_options
from rag_pipeline.triton.loading import open_model, take_one_step
from rag_pipeline.triton.mailboxes import Mailboxes
from rag_pipeline.triton.metrics import GeneratorMetrics
from rag_pipeline.triton.outputs import text_column
from rag_pipeline.triton.settings import read_settings

_BULKY_BYTES = 64 * 1024  # more text than this is read on a side thread, so that it holds nobody up
_BULKY_REQUESTS = 4  # the text waiting for that thread may be this many times limits.max_request_bytes


class GeneratorModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        try:
            self._settings = read_settings(backend.config_parameters(args), os.environ)
            self._bundle, engine = open_model(args, self._settings)
            self._metrics: GeneratorMetrics | None = None
            self._description: str | None = None
            self._refusal: BundleError | None = None
            # BLS does not work yet, so plans are proved before the first answer instead.
            if not RUNTIMES[self._bundle.manifest.target].needs_server:
                self._prove(engine)
        except PipelineError as error:
            logs.log_event("error", "load_refused", message=str(error))
            raise error.with_traceback(None) from None
        bundle = self._bundle
        self._pipeline = Pipeline(engine, bundle.tokenizer, bundle.contract, bundle.manifest.bundle_id)
        self._scheduler = Scheduler(engine, self._settings.capacity)
        self._mailboxes = Mailboxes()
        self._bulky = ThreadPoolExecutor(1, "bulky")
        self._in_flight: set[Call] = set()  # `serve` waits for these before it stops the server
        self._bulky_bytes = 0
        self._bulky_lock = threading.Lock()
        # The decode thread gives up the GIL at each engine call, and by default waits 5 ms to get it back.
        sys.setswitchinterval(0.0005)

    def execute(self, requests: Sequence[Any]) -> None:
        for request in requests:
            call = None
            try:
                inputs = backend.inputs_of(request)
                owner, stream = _stream_address(inputs)
                call = StreamCall(request, self._mailboxes, owner, stream) if stream else Call(request)
                if owner and not stream:
                    self._mailboxes.poll(owner, partial(_send_progress, call))
                else:
                    refuse_misplaced_options(request.parameters())
                    self._accept(call, inputs)
            except Exception as error:
                self._fail(call or Call(request), error)

    def finalize(self) -> None:
        self._bulky.shutdown()
        self._scheduler.close()
        self._mailboxes.close()
        self._pipeline.engine.close()
        if self._metrics:
            self._metrics.close()

    def _prove(self, engine: Engine) -> None:
        try:
            verdict = check_golden_logits(self._bundle, engine, self._settings.require_same_bits)
        except BundleError as error:
            # Plans that could not be called may only be loading still, so the next request tries again.
            if not isinstance(error.__context__, EngineError):
                self._refusal = error
            raise
        if verdict.warning:
            logs.log_event("warning", "golden_logits", message=verdict.warning)
        bundle_id = self._bundle.manifest.bundle_id
        self._metrics = GeneratorMetrics(bundle_id, verdict.digest)
        self._description = describe(self._bundle, verdict, self._settings.model_dump())
        logs.log_event(
            "info",
            "loaded",
            bundle_id=bundle_id,
            golden_digest=verdict.digest,
            runs_on=getattr(engine, "runs_on", ""),
        )

    def _accept(self, call: Call, inputs: backend.Tensors) -> None:
        if self._refusal:
            raise BundleError(str(self._refusal))
        if self._description is None:
            self._scheduler.call(self._prove).result()
        if "describe" in inputs and inputs["describe"].any():
            rows = len(inputs["describe"])
            self._scheduler.call(take_one_step).add_done_callback(partial(self._describe, call, rows))
            return
        limits = self._pipeline.contract.limits
        size = check_sizes(inputs, limits)
        self._scheduler.check_room(len(inputs["text_input"]))
        self._in_flight.add(call)
        if size <= _BULKY_BYTES:
            self._submit(call, inputs)
            return
        with self._bulky_lock:
            if self._bulky_bytes + size > (most := _BULKY_REQUESTS * limits.max_request_bytes):
                raise UnavailableError(
                    f"The server is full: {self._bulky_bytes:,} bytes of text wait to be read, and it holds "
                    f"{most:,} ({_BULKY_REQUESTS} x limits.max_request_bytes); try again shortly."
                )
            self._bulky_bytes += size
        # Numeric tensors are views of shared memory, which Triton reuses once `execute` returns.
        self._bulky.submit(
            self._submit_bulky, call, {name: array.copy() for name, array in inputs.items()}, size
        )

    def _submit_bulky(self, call: Call, inputs: backend.Tensors, size: int) -> None:
        try:
            self._scheduler.check_age(call.arrived)
            self._submit(call, inputs)
        except Exception as error:
            self._fail(call, error)
        finally:
            with self._bulky_lock:
                self._bulky_bytes -= size

    def _submit(self, call: Call, inputs: backend.Tensors) -> None:
        rows = len(inputs["text_input"])
        checked, jobs = [], []
        for row in range(rows):
            with naming_row(row, rows):
                request = read_request(inputs, row)
                checked.append((request, self._pipeline.options(request)))
        check_logit_steps([options for _, options in checked], self._pipeline.contract.limits)
        call.check_outputs(any(options.return_logits for _, options in checked))
        for row, (request, options) in enumerate(checked):
            with naming_row(row, rows):
                jobs.append(self._pipeline.job(request, options))
        self._scheduler.submit(
            Submission(jobs, partial(self._finish, call, jobs), partial(call.progress, jobs[0]))
        )

    def _finish(self, call: Call, jobs: list[Job], error: Exception | None) -> None:
        if error:
            self._fail(call, error)
            return
        try:
            assert self._metrics
            seconds = time.monotonic() - call.arrived
            for job in jobs:
                self._metrics.answered(job.decided.answer, seconds, job.draft.retried, call.request_id)
                logs.log_answer(job.decided.answer, seconds, call.request_id)
            call.succeed(jobs, self._pipeline)
            self._in_flight.discard(call)
        except Exception as failure:
            self._fail(call, failure)

    def _describe(self, call: Call, rows: int, step: Future[None]) -> None:
        try:
            step.result()
            in_flight = np.full((rows, 1), len(self._in_flight), dtype=np.int32)
            call.send({"description": text_column([self._description or ""] * rows), "in_flight": in_flight})
        except Exception as error:
            self._fail(call, error)

    def _fail(self, call: Call, error: Exception) -> None:
        self._in_flight.discard(call)
        logs.log_failure(error, call.request_id)
        try:
            if self._metrics:
                self._metrics.failed(error, call.request_id)
        finally:
            call.fail(error)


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


def _send_progress(call: Call, progress: str) -> None:
    try:
        call.send({"stream_progress": text_column([progress])})
    except Exception as error:  # the owner's next poll misses these streams, and starts them again
        logs.log_failure(error, call.request_id)
