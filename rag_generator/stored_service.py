"""The service of a stored bundle: its files checked, its engines proved, and the index beside it opened."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from rag_documents.errors import BadIndexError
from rag_documents.index import Index
from rag_generator.bundle.golden_check import GoldenVerdict, check_golden
from rag_generator.bundle.golden_results import LogitsCase, run_cases
from rag_generator.bundle.loading import open_bundle
from rag_generator.bundle.manifest import RERANKER, T5
from rag_generator.decoding.job import Job
from rag_generator.engines.interface import Engine
from rag_generator.engines.runtimes import RUNTIMES, PlanServer
from rag_generator.errors import BadInputError, BundleError, EngineError
from rag_generator.limits import RowSize
from rag_generator.platform import default_threads
from rag_generator.service import OnText, Rows, Service
from rag_generator.serving.description import describe
from rag_generator.serving.settings import Settings


class StoredService(Service):
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        plans: PlanServer | None = None,
        on_proved: Callable[["StoredService", GoldenVerdict], None] | None = None,
    ) -> None:
        """`folder` is the bundle's. `on_proved` is called once its golden results have passed.

        Only a tritonserver gives `plans`. Any other caller is in this process, and is never turned away.
        """
        self.bundle = bundle = open_bundle(folder)
        manifest, runtime = bundle.manifest, RUNTIMES[bundle.manifest.target]
        if runtime.needs_server and plans is None:
            raise BadInputError(
                f"This bundle is for {manifest.target}, whose plans only tritonserver can run. Serve it and "
                "use Client, or build with --target cpu."
            )
        beside = folder.with_name("index")
        try:
            self.index = Index(beside) if os.path.lexists(beside) else None
        except BadIndexError as error:
            raise BundleError(str(error)) from None
        threads = settings.threads or default_threads()
        self._engines = {part.name: part.open(threads, plans) for part in bundle.components}
        engine = self._engines[T5]
        reranking = (self._engines[RERANKER], bundle.reranker.tokenizer) if bundle.reranker else None
        policy = settings.policy(None if runtime.needs_server else threads, manifest.shape)
        policy = policy if plans else policy.patient()
        super().__init__(
            engine, bundle.tokenizer, bundle.contract, manifest.bundle_id, reranking, policy, self.index
        )
        self.verdict: GoldenVerdict | None = None
        self._settings, self._on_proved = settings, on_proved
        self._description = ""
        self._refusal: BundleError | None = None
        try:
            if not runtime.needs_server:  # plans cannot be called yet, so their first request proves them
                self._prove(engine)
        except BaseException:
            self.close()
            raise

    def submit(
        self,
        requests: Rows,
        sizes: Sequence[RowSize] | None = None,
        on_text: OnText | None = None,
        timeout: float = math.inf,
    ) -> Future[list[Job]]:
        self._require_proof()
        return super().submit(requests, sizes, on_text, timeout)

    def describe(self) -> Future[str]:
        """What `check` and `compare` read, once the engine has shown that it is alive."""
        self._require_proof()
        end = [self.bundle.manifest.shape.end_token_id]

        def after_one_step(engine: Engine) -> str:
            run_cases(engine, [LogitsCase(input_ids=end, output_ids=end)])
            return self._description

        return self._scheduler.call(after_one_step)

    def close(self) -> None:
        super().close()
        for engine in self._engines.values():
            engine.close()
        if self.index:
            self.index.close()

    def _require_proof(self) -> None:
        if self._refusal:
            raise BundleError(str(self._refusal))
        if not self.verdict:
            self._scheduler.call(self._prove).result()

    def _prove(self, engine: Engine) -> None:
        try:
            verdicts = {
                part.name: check_golden(
                    self.bundle, part, self._engines[part.name], self._settings.require_same_bits
                )
                for part in self.bundle.components
            }
        except BundleError as error:
            # Plans that could not be called may only be loading still, so the next request tries again.
            if not isinstance(error.__context__, EngineError):
                self._refusal = error
            raise
        warning = " ".join(one.warning for one in verdicts.values() if one.warning)
        verdict, scores = replace(verdicts[T5], warning=warning or None), verdicts.get(RERANKER)
        self._description = describe(self.bundle, verdict, scores, self._settings.model_dump(), self.index)
        if self._on_proved:
            self._on_proved(self, verdict)
        self.verdict = verdict
