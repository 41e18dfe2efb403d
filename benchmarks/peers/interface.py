"""What a peer is given, and the batching of those that have none of their own."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

INSTALLED = Path(__file__).parent.parent / "results"  # by install.sh

Tokens = list[list[int]]  # for each prompt; an answer's lack the start and end tokens
Generate = Callable[[Tokens, int], Tokens]  # (prompts, batch size) -> answers
Pair = tuple[list[int], int]  # a reranker's token ids, and where the passage starts among them


@dataclass(frozen=True, slots=True)
class Setting:
    module: str  # in this package
    workers: int
    threads: int  # of each worker
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.workers} x {self.threads} threads" + (f", {self.variant}" if self.variant else "")


@dataclass(frozen=True, slots=True)
class Setup:
    setting: Setting
    folder: Path  # what `convert` wrote
    max_input_tokens: int
    max_tokens: int
    start_token: int
    end_token: int
    barred_token: int | None = None  # the first of the contract's refusal, which our engine bars too
    reranker: Path | None = None


def in_batches(workers: Sequence[Callable[[Tokens], Tokens]]) -> Generate:
    """Sorts prompts by length, so that there is little padding. Each batch goes to a worker that is free."""
    pool, free = ThreadPoolExecutor(len(workers)), SimpleQueue[Callable[[Tokens], Tokens]]()
    for worker in workers:
        free.put(worker)

    def answer(batch: Tokens) -> Tokens:
        worker = free.get()
        try:
            return worker(batch)
        finally:
            free.put(worker)

    def generate(prompts: Tokens, size: int) -> Tokens:
        order = sorted(range(len(prompts)), key=lambda at: -len(prompts[at]))
        batches = [
            [prompts[at] for at in order[start : start + size]] for start in range(0, len(order), size)
        ]
        written = dict(zip(order, (row for rows in pool.map(answer, batches) for row in rows), strict=True))
        return [written[at] for at in range(len(prompts))]

    return generate


def use_bench_packages() -> None:
    """requirements/bench.txt needs an older Transformers than the tests', so it is installed apart."""
    sys.path.insert(0, str(INSTALLED / "packages"))
    # OpenVINO's tools report their use unless they are in CI.
    os.environ.update(CI="true", NNCF_CI="1", HF_HUB_DISABLE_TELEMETRY="1")


def bar_imports(*modules: str) -> None:
    """For those that a library imports if they are there, but needs only to convert."""
    sys.modules.update(dict.fromkeys(modules))  # type: ignore[arg-type]
