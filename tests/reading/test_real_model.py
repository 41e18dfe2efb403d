"""The default bundle on documents as people write them."""

import json
from contextlib import closing

import pytest

from benchmarks import grounding
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService
from tests.support.needs import data_file

WARRANTY = "The warranty lasts two years and covers faulty parts. It does not cover lightning damage."
# (right and given, at least; wrong with ok, at most): a little short of docs/confidence.md's figures.
FLOORS = {
    "tatqa-table": (86, 13),
    "tatqa-list": (65, 20),
    "boolq": (57, 24),
    "aws": (65, 21),
    "clapnq": (53, 16),
    "covid": (54, 22),
    "clapnq-miss": (0, 10),
    "how-to": (60, 14),
    "nq": (63, 11),
    "nq-miss": (0, 11),
    "squad-unanswerable": (0, 23),
}


@pytest.fixture(scope="module")
def service(default_repository):
    with closing(StoredService(default_repository / BUNDLE_PATH, Settings())) as opened:
        yield opened


def ask(service, question, context, titles=()):
    return next(service.answer([Request(question, tuple(context), titles=titles)]))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Does the warranty cover faulty parts?", "yes"),
        ("Does the warranty cover lightning damage?", "no"),
        ("Does the warranty cover water damage?", ""),
        ("Is the warranty transferable?", ""),
        ("How do I change the password?", ""),
        ("How long is the warranty, and what does it cover?", "two years; faulty parts"),
        ("How long is the warranty, and who founded the shop?", ""),
    ],
)
def test_it_answers_what_the_passage_settles_and_no_more(service, question, expected):
    answer = ask(service, question, [WARRANTY])
    assert (answer.text_output, answer.status) == (expected, "ok" if expected else "no_answer")
    assert answer.quote in WARRANTY


def test_its_golden_answers_cover_each_type(service):
    requests = (Request(one.question, tuple(one.context)) for one in service.bundle.golden.answers)
    given = {answer.answer_type for answer in service.answer(requests) if answer.status == "ok"}
    assert given == {"phrase", "yes_no", "list", "passage"}


def test_the_cases_of_reading(service):
    for line in data_file("../cases/reading.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        answer = ask(service, case["question"], case["context"])
        expected = case.get("expected") or "; ".join(case["expected_parts"])
        assert (case["kind"], answer.status, answer.text_output) == (case["kind"], "ok", expected)


@pytest.mark.acceptance
@pytest.mark.timeout(3600)
def test_the_figures_on_the_rows_that_nothing_was_tuned_on(service):
    files = grounding.half(data_file("nq.jsonl").parent, 1)
    written = grounding.asked(service, {name: files[name] for name in FLOORS})
    lines = list(grounding.report(written, service.contract.acceptance.min_confidence))
    print(*lines, sep="\n")
    for name, _, _, given, wrong, *_ in (
        line.strip("| ").split(" | ") for line in lines[2 : 2 + len(FLOORS)]
    ):
        assert float(given) >= FLOORS[name][0], name
        assert float(wrong) <= FLOORS[name][1], name
