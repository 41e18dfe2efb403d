"""Requests -> jobs -> answers. The service and the build's own checks both come through here."""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from generator.bundle.contract import BundleContract
from generator.bundle.tokenizer import Tokenizer
from generator.decoding.answer import answer_of
from generator.decoding.generation import Choice, Generation
from generator.decoding.job import Job
from generator.decoding.options import RowOptions, resolve_options
from generator.decoding.scheduler import Capacity, Scheduler, Submission
from generator.engines.interface import Engine, TokenIds
from generator.reading.prompt import PromptBuilder
from generator.request import Answer, Request

_IN_PROCESS = Capacity(max_queue_seconds=math.inf)


class Pipeline:
    def __init__(
        self, engine: Engine, tokenizer: Tokenizer, contract: BundleContract, bundle_id: str = ""
    ) -> None:
        self.engine = engine
        self.contract = contract
        self.tokenizer = tokenizer
        self._bundle_id = bundle_id
        self._prompts = PromptBuilder(tokenizer, contract)
        self._extraction = contract.to_dict()["extraction"]

    def prompt_ids(self, request: Request) -> TokenIds:
        return self._prompts.build(request.question, request.context).ids

    def options(self, request: Request) -> RowOptions:
        return resolve_options(request, self.contract, self.engine.shape.vocab_size)

    def job(self, request: Request, options: RowOptions) -> Job:
        prompt = self._prompts.build(request.question, request.context)
        generation = Generation(
            extraction=json.dumps(self._extraction | {"stop": options.stop_words}),
            min_score=self.contract.acceptance.min_score,
            prompt=prompt.text,
            excerpts=list(prompt.excerpts),
            readings=self.tokenizer.readings("\n".join(excerpt.text for excerpt in prompt.excerpts)),
            input_truncated=prompt.truncated,
            num_input_tokens=len(prompt.ids),
            bundle_id=self._bundle_id,
            choice=Choice(0, None, "no_answer", prompt.refusal, True) if prompt.refusal else None,
        )
        return Job(prompt.ids, generation, options, self.contract, self.tokenizer, self.engine.shape)

    def run(self, requests: Iterable[Request]) -> Iterator[Job]:
        """Finished jobs, in order. They share batches, and only a batch's worth is held at a time."""
        scheduler = Scheduler(self.engine, _IN_PROCESS)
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
