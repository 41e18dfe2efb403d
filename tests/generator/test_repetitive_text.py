"""Text that repeats itself costs no more steps than its size allows. benchmarks/bystander.py times it."""

import cProfile
import pstats

import pytest

from benchmarks.bystander import QUESTION, repetitive
from rag_generator.answering.answer import answer_of
from rag_generator.request import Request
from tests.support.scripted import job_of, scripted_pipeline


def calls(work, *arguments):
    profile = cProfile.Profile()
    result = profile.runcall(work, *arguments)
    return result, pstats.Stats(profile).total_calls


@pytest.mark.parametrize("written", ["open", "OPEN open", "no"])
def test_reading_is_linear_and_citing_is_bounded(written):
    pipeline = scripted_pipeline(written)
    for name, passages in repetitive(seed=0, count=15, largest=100_000):
        request = Request(QUESTION, tuple(passages))
        _, reading = calls(job_of, pipeline, request)
        assert reading < 100_000 + 10 * sum(map(len, passages)) + 200 * len(passages), name
        (job,) = pipeline.run([request])
        answer, citing = calls(answer_of, job.generation)
        assert citing < 1_000_000, name
        passage, start, end = answer.source
        assert passage < 0 or passages[passage][start:end] == answer.text_output, name
