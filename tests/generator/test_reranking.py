"""What a reranker sees, what is read after it, and whom it may hold up."""

import queue

from rag_generator.decoding.admission import SchedulingPolicy, Submission
from rag_generator.decoding.scheduler import Scheduler
from rag_generator.request import Request
from tests.support.scripted import job_of, scripted_pipeline

QUESTION = "Who repaired the lighthouse?"
FILLER = [f"Barley field number {number} lay fallow that year." for number in range(500)]


def read(context, scores, contract=""):
    pipeline = scripted_pipeline("Amina", contract=contract, scores=scores)
    [answer] = pipeline.answer([Request(QUESTION, tuple(context))])
    return answer, sum(map(len, pipeline.reranker.calls))


def test_the_reranker_overrules_shared_words_even_where_all_would_fit():
    context = ["Nobody knows who repaired the lighthouse.", "Amina mended the beacon.", FILLER[0]]
    answer, scored = read(context, {"beacon": 9.0})
    assert (answer.passages_read, answer.source, answer.input_truncated, scored) == ((1,), (1, 0, 5), True, 3)


def test_past_the_most_windows_bm25_chooses_what_it_sees():
    context = [*FILLER[:300], "Amina repaired the lighthouse.", *FILLER[300:], "A beacon."]
    answer, scored = read(context, {"repaired": 5.0, "beacon": 9.0}, "[reading]\nmax_windows = 7")
    assert (answer.passages_read, scored) == ((300,), 7)


def test_a_given_order_stands_and_the_reranker_only_informs_the_confidence():
    answer, _ = read([FILLER[0], "Amina mended the beacon."], {"beacon": 9.0}, '[reading]\norder = "given"')
    assert answer.passages_read == (0, 1)


def test_long_passages_are_scored_in_turns_and_hold_up_nobody():
    pipeline, ended = scripted_pipeline("Amina", scores={}), queue.Queue()
    scheduler = Scheduler(pipeline.engine, SchedulingPolicy(), pipeline.reranker)
    long = tuple(" ".join(FILLER[start : start + 20]) for start in range(0, 480, 20))

    def submit(_):
        for name, context in (("long", long), ("longer", long), ("short", (FILLER[0],))):
            request = Request(QUESTION, context)
            job = job_of(pipeline, request)
            scheduler.submit(Submission([job], lambda _, name=name: ended.put(name)))

    scheduler.call(submit).result()
    scheduler.close()
    assert ended.get() == "short"
    assert max(map(sum, pipeline.reranker.calls)) < 2600 < sum(map(sum, pipeline.reranker.calls)) / 3
