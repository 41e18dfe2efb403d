"""Our series on Triton's own metrics port. docs/monitoring.md lists them.

Each update is one round trip from the stub to the server, so a row updates only what changed. Every
series that an alert reads is made at load: Prometheus cannot see the first step of a counter born at 1.
"""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

from rag_generator.decoding.generation import Generation
from rag_generator.errors import BadInputError, NonFiniteLogitsError, UnavailableError
from rag_generator.request import Answer
from rag_generator.version import PRODUCT_VERSION
from rag_pipeline.triton.counting import is_failure, is_gate_traffic

# 0.2 and 2 are the latency alert's thresholds; with edges there, it does not depend on interpolation.
LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30)
CONFIDENCE_BUCKETS = tuple(tenths / 10 for tenths in range(1, 11))

_ERROR_KINDS = {BadInputError: "bad_input", UnavailableError: "unavailable", Exception: "internal"}


class _Metrics:
    def __init__(self) -> None:
        self._families: dict[str, Any] = {}
        self._series: dict[tuple[str, ...], Any] = {}
        self._buckets: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        """Call from `finalize`, while the stub can still reach the server. Later updates do nothing."""
        with self._lock:
            # Triton frees a series with its Python object, even if a reloaded model now shares that series
            # and goes on writing to it. So these objects are never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object([*self._series.values(), *self._families.values()]))
            self._series.clear()
            self._families.clear()

    def _declare(self, name: str, meaning: str, kind: str = "COUNTER", buckets: Sequence[float] = ()) -> None:
        import triton_python_backend_utils as pb_utils  # exists only inside the stub

        self._families[name] = pb_utils.MetricFamily(name, meaning, getattr(pb_utils.MetricFamily, kind))
        if buckets:
            self._buckets[name] = [float(edge) for edge in buckets]

    def _update(self, name: str, amount: float | None = 1, **labels: str) -> None:
        """Add or observe `amount`. With None, only make the series."""
        key = (name, *labels.values())
        with self._lock:
            if name not in self._families:
                return
            if key not in self._series:
                self._series[key] = self._families[name].Metric(labels, self._buckets.get(name))
            if amount is not None:
                series = self._series[key]
                (series.observe if name in self._buckets else series.increment)(amount)


class GeneratorMetrics(_Metrics):
    def __init__(self, bundle_id: str, golden_digest: str, index_id: str, reranker: str) -> None:
        super().__init__()
        for name, meaning in (
            ("rag_beam_fallbacks_total", "Rows retried with beams because the first try had no answer"),
            ("rag_truncated_inputs_total", "Rows whose input the model did not read in full"),
            ("rag_non_finite_logits_total", "Requests failed by a NaN or infinite logit"),
            ("rag_input_tokens_total", "Prompt tokens read"),
            ("rag_output_tokens_total", "Tokens of the chosen candidates"),
            ("rag_gate_rows_total", "Rows sent by check and compare, which no other rag series counts"),
        ):
            self._declare(name, meaning)
            self._update(name, None)
        self._declare("rag_request_errors_total", "Requests that the generator failed or refused")
        for kind in _ERROR_KINDS.values():
            self._update("rag_request_errors_total", None, kind=kind)
        self._declare(
            "rag_request_duration_seconds",
            "Time from a row's arrival at the generator to its answer",
            "HISTOGRAM",
            LATENCY_BUCKETS,
        )
        self._update("rag_request_duration_seconds", None)
        self._declare(
            "rag_bundle_info", "The bundle, and this replica's digest of its golden logits", "GAUGE"
        )
        self._info = {"bundle_id": bundle_id, "golden_digest": golden_digest, "version": PRODUCT_VERSION}
        self._info |= {"reranker": reranker} if reranker else {}
        self._update("rag_bundle_info", 1, **self._info)
        self._index_id = index_id
        if index_id:
            self._declare("rag_index_info", "The index that this replica searches", "GAUGE")
            self._update("rag_index_info", 1, index_id=index_id)

    def close(self) -> None:
        self._update("rag_bundle_info", -1, **self._info)
        self._update("rag_index_info", -1, index_id=self._index_id)
        super().close()

    def generated(self, generation: Generation, request_id: str) -> None:
        if is_gate_traffic(request_id):
            self._update("rag_gate_rows_total")
            return
        self._update("rag_request_duration_seconds", generation.seconds)
        self._update("rag_input_tokens_total", generation.num_input_tokens)
        self._update("rag_output_tokens_total", generation.chosen.token_count)
        if generation.retried:
            self._update("rag_beam_fallbacks_total")
        if generation.input_truncated:
            self._update("rag_truncated_inputs_total")

    def failed(self, error: Exception, request_id: str) -> None:
        if is_gate_traffic(request_id):
            return
        kind = next(kind for family, kind in _ERROR_KINDS.items() if isinstance(error, family))
        self._update("rag_request_errors_total", kind=kind)
        if isinstance(error, NonFiniteLogitsError):
            self._update("rag_non_finite_logits_total")


class ExtractionMetrics(_Metrics):
    def __init__(self, model_name: str) -> None:
        super().__init__()
        self._model = model_name
        self._declare("answer_extraction_results_total", "Rows by status and method")
        for name, meaning in (
            ("answer_extraction_success_total", "Rows whose answer was found"),
            ("answer_extraction_failure_total", "Rows that gave a guess, a cut-off answer or nothing"),
        ):
            self._declare(name, meaning)
            self._update(name, None, model=model_name)
        self._declare("rag_withheld_answers_total", "Rows whose answer was under min_confidence")
        self._update("rag_withheld_answers_total", None, model=model_name)
        self._declare(
            "rag_answer_confidence", "Of each answer, given or withheld", "HISTOGRAM", CONFIDENCE_BUCKETS
        )
        self._update("rag_answer_confidence", None, model=model_name)

    def answered(self, answer: Answer, request_id: str) -> None:
        self.extracted(answer.status, answer.method, request_id)
        is_withheld = answer.method == "low_confidence"
        if (answer.text_output or is_withheld) and not is_gate_traffic(request_id):
            self._update("rag_answer_confidence", answer.confidence, model=self._model)
            if is_withheld:
                self._update("rag_withheld_answers_total", model=self._model)

    def extracted(self, status: str, method: str, request_id: str) -> None:
        if is_gate_traffic(request_id):
            return
        self._update("answer_extraction_results_total", model=self._model, status=status, method=method)
        if status == "ok":
            self._update("answer_extraction_success_total", model=self._model)
        elif is_failure(status, method):
            self._update("answer_extraction_failure_total", model=self._model)
