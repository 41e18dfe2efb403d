"""The models of an opened bundle. Each has a tokenizer, engines and golden results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rag_generator.bundle.golden_results import GoldenReranker, LogitsCase, run_cases
from rag_generator.bundle.manifest import GOLDEN, GOLDEN_LOGITS, RERANKER, T5
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import Engine, Logits, ModelShape, Pair, Reranker, RerankerShape
from rag_generator.engines.runtimes import RUNTIMES, PlanServer


@dataclass(frozen=True)
class StoredComponent(ABC):
    name: ClassVar[str]
    results: ClassVar[str]  # as messages call its golden results
    golden_file: ClassVar[str]
    least_spread: ClassVar[float]  # see `golden_check.deviation`

    folder: Path  # of its engines
    target: str
    platform: dict[str, str]  # where its golden results were recorded
    golden: Logits  # [cases, values]

    @abstractmethod
    def open(self, threads: int, plans: PlanServer | None = None) -> Any:
        """Its engine, which the caller closes. Hold it to `check_golden` before serving with it."""

    @abstractmethod
    def run_golden(self, engine: Any) -> Logits: ...


@dataclass(frozen=True)
class StoredT5(StoredComponent):
    name, results, golden_file, least_spread = T5, "golden logits", GOLDEN_LOGITS, 0.0

    shape: ModelShape
    tokenizer: Tokenizer
    cases: list[LogitsCase]
    built_on: dict[str, str]

    def open(self, threads: int, plans: PlanServer | None = None) -> Engine:
        return RUNTIMES[self.target].open_engine(self.folder, self.shape, self.built_on, threads, plans)

    def run_golden(self, engine: Engine) -> Logits:
        return run_cases(engine, self.cases)


@dataclass(frozen=True)
class StoredReranker(StoredComponent):
    name, results, golden_file, least_spread = RERANKER, "reranker's golden scores", GOLDEN, 1.0

    shape: RerankerShape
    tokenizer: PairTokenizer
    cases: GoldenReranker

    def open(self, threads: int, plans: PlanServer | None = None) -> Reranker:
        from rag_generator.engines.cpu import CpuReranker

        return CpuReranker(self.folder, self.shape, threads)

    def run_golden(self, engine: Reranker) -> Logits:
        pairs = [Pair(np.array(case.token_ids, np.int32), case.question_length) for case in self.cases.scores]
        return np.array([engine.score(pairs)], np.float32)
