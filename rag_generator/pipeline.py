"""Requests -> jobs -> answers. The service and the build's own checks both come through here."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from rag_generator.answering.answer import answer_of
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.admission import Capacity, Submission
from rag_generator.decoding.job import Job
from rag_generator.decoding.options import RowOptions, resolve_options
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.decoding.setup import Setup
from rag_generator.engines.interface import Engine, Reranker, TokenIds
from rag_generator.reading.prompt import PromptBuilder, Work, finished
from rag_generator.request import Answer, Request

_IN_PROCESS = Capacity(max_queue_seconds=math.inf)


class Pipeline:
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        contract: BundleContract,
        bundle_id: str = "",
        reranking: tuple[Reranker, PairTokenizer] | None = None,
    ) -> None:
        if bool(contract.reading.reranker) != bool(reranking):
            raise ValueError("a pipeline takes a reranker exactly when its contract names one")
        self.engine, self.tokenizer, self.contract = engine, tokenizer, contract
        self.reranker = reranking[0] if reranking else None
        self._prompts = PromptBuilder(tokenizer, contract)
        self._setup = Setup(engine.shape, tokenizer, contract, bundle_id, reranking[1] if reranking else None)

    def prompt_ids(self, request: Request) -> TokenIds:
        job = self.job(request, self.options(request))
        if self.reranker and job.unscored:
            job.take_scores(self.reranker.score(list(job.unscored)))
        return job.input_ids

    def options(self, request: Request) -> RowOptions:
        return resolve_options(request, self.contract, self.engine.shape.vocab_size)

    def check(self, request: Request) -> None:
        self.options(request)
        self._prompts.build(request.question, None if request.context is None else ())

    def read(self, request: Request, options: RowOptions) -> Work[Job]:
        prompt = yield from self._prompts.read(request.question, request.context, self.reranker is not None)
        return Job(prompt, options, self._setup)

    def job(self, request: Request, options: RowOptions) -> Job:
        return finished(self.read(request, options))

    def run(self, requests: Iterable[Request]) -> Iterator[Job]:
        """Finished jobs, in order. They share batches, and only a batch's worth is held at a time."""
        scheduler = Scheduler(self.engine, _IN_PROCESS, self.reranker)
        pending: deque[Future[Job]] = deque()
        try:
            for request in requests:
                pending.append(_submit(scheduler, self.job(request, self.options(request))))
                if len(pending) >= _IN_PROCESS.max_batch_rows:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            scheduler.close()

    def answer(self, requests: Iterable[Request]) -> Iterator[Answer]:
        return (answer_of(job.generation) for job in self.run(requests))


def _submit(scheduler: Scheduler, job: Job) -> Future[Job]:
    future: Future[Job] = Future()
    scheduler.submit(
        Submission([job], lambda error: future.set_exception(error) if error else future.set_result(job))
    )
    return future
