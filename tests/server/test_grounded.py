"""The `grounded` preset with flan-t5-small and the real reranker, on the real server."""

import pytest

from benchmarks import grounding
from build_engines.recording.confidence_fit import shipped_fits
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_pipeline import Reader
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server
from tests.support.commands import run
from tests.support.needs import DATA, absent
from tests.support.traffic import BRIDGE, ask, ask_streamed, concurrently, mixed_requests, own_questions

PASSAGES = ["Green tea and black tea come from one plant.", BRIDGE, "A bridge is a game for four players."]


@pytest.fixture(scope="module")
def client(grounded_repository):
    with Server(grounded_repository) as server, Client(server.url) as connected:
        yield connected


def test_it_reads_the_right_passage_and_withholds_what_no_passage_holds(client):
    found = client.ask("when did the øresund bridge open", PASSAGES)
    assert (found.text_output, found.passages_read, found.source[0]) == ("July 2000", (1,), 1)
    withheld = client.ask("Who wrote Hamlet?", PASSAGES)
    assert (withheld.status, withheld.method, withheld.text_output) == ("no_answer", "low_confidence", "")
    assert withheld.confidence < 0.3 < 0.7 < found.confidence
    assert client.ask("Who wrote Hamlet?", PASSAGES, min_confidence=0).text_output == withheld.raw_output


def test_the_bits_are_the_same_alone_under_load_streamed_and_in_process(client, grounded_repository):
    requests = list(mixed_requests(own_questions(), 24))
    with Reader(grounded_repository, threads=1) as reader:
        alone = [ask(reader, request) for request in requests]
    assert concurrently(lambda request: ask(client, request), requests, 8) == alone
    assert concurrently(lambda request: ask_streamed(client, request), requests[:8], 4) == alone[:8]


def test_the_bundle_has_the_shipped_fit_and_counts_as_the_preset(grounded_repository, tmp_path):
    contract = open_bundle(grounded_repository / BUNDLE_PATH).contract
    assert contract.confidence.weights == shipped_fits()[contract.confidence.fitted_for].weights
    assert run("verify", grounded_repository, "--contract", "grounded").returncode == 0
    assert run("push", grounded_repository, tmp_path / "store").returncode == 0
    assert " grounded " in run("list", tmp_path / "store").stdout


@pytest.mark.acceptance
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("size", "floors"), [("small", (62, 78, 30)), ("base", (74, 82, 64))], ids=["small", "base"]
)
def test_the_figures_on_the_rows_that_nothing_was_tuned_on(built, size, floors):
    """The floors are a little under docs/confidence.md's figures, to catch a change for the worse."""
    if not DATA.exists():
        absent("../shared/data is absent")
    name = "grounded" if size == "small" else "grounded-base"
    repository = built(name, "--contract", "grounded", "--model", f"google/flan-t5-{size}")
    print(figures := grounding.ours(repository, grounding.half(DATA, 1)))
    for measure, floor in zip(
        ("F1, nq", "refused, nq-miss", "refused, squad-unanswerable"), floors, strict=True
    ):
        assert figures[measure] >= floor
    assert figures["right kept, mix"] >= 86
    assert figures["calibration error"] <= 0.05
