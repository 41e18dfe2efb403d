"""Slots for `check` and `compare` that run the real service in this process, with no server around it."""

import contextlib
import dataclasses
import time
import uuid
from unittest import mock

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService
from rag_pipeline.cli import check, compare
from rag_pipeline.rollout.description import Description
from rag_pipeline.rollout.slot import Slot, TimedAnswer, read_trace
from rag_pipeline.triton.outputs import generator_tensors
from tests.support.rollouts import report_of


class LocalSlot(Slot):
    def __init__(self, name, url, service, edit):
        self.name, self.url, self._service, self._edit = name, url, service, edit

    def probe(self):
        return Description.model_validate_json(self._service.describe().result())

    def answer(self, question, options):
        return self._edit(next(self._service.answer([_request(question, options)])))

    def ask(self, case):
        start = time.perf_counter()
        if case.mode.stream_of:
            *pieces, last = self._service.stream(_request(case.question, case.options))
            answer = self._edit(dataclasses.replace(last, text_output="".join(pieces)))
        else:
            answer = self.answer(case.question, case.options)
        return TimedAnswer(answer, time.perf_counter() - start)

    def trace(self, question, options):
        jobs = list(self._service.run([_request(question, {**options, "return_logits": True})]))
        return read_trace(generator_tensors(jobs, self._service, {"logits"}))


def _request(question, options):
    return Request(question.question, question.context, titles=question.titles or (), **options)


@contextlib.contextmanager
def local_url(repository, edit=lambda answer: answer, **settings):
    """A URL at which the commands of `rollouts.run` find `repository`. `edit` alters each of its answers."""
    url, opener = f"local://{uuid.uuid4().hex[:8]}", compare.open_slot

    def open_slot(name, wanted, *options):
        if wanted != url:
            return opener(name, wanted, *options)
        return contextlib.nullcontext(LocalSlot(name, url, service, edit))

    with (
        contextlib.closing(
            StoredService(repository / BUNDLE_PATH, Settings(**{"threads": 1} | settings))
        ) as service,
        mock.patch.object(compare, "open_slot", open_slot),
        mock.patch.object(check, "open_slot", open_slot),
    ):
        yield url


def compare_locally(blue, green, *options):
    """The JSON of `compare` on two repositories."""
    with local_url(blue) as one, local_url(green) as other:
        return report_of("compare", one, other, *options)
