"""`compare --max-f1-loss`, and the causes that change which answers are given."""

import copy

import pytest

from rag_pipeline.cli.slots import open_slot
from rag_pipeline.launcher import Server
from rag_pipeline.rollout.causes import causes_of, compare_facts
from rag_pipeline.rollout.description import Description
from tests.support.needs import data_rows
from tests.support.pages import Page
from tests.support.question_files import write_questions
from tests.support.rollouts import gateway, report_of, run
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker

BY_QUALITY = ("--sample", "1", "--max-f1-loss", "2")
MILLS = [
    {"id": year, "question": "When did it open?", "context": f"It opened in {year}.", "answers": [str(year)]}
    for year in range(1881, 1887)
]


@pytest.fixture
def mills(tmp_path):
    return write_questions(tmp_path / "mills.jsonl", MILLS)


def test_a_model_that_reads_replaces_a_random_one(blue, server, mills, tmp_path):
    file = tmp_path / "report.html"
    result = run("compare", blue.url, server.url, "--input", mills, *BY_QUALITY, "--html", file)
    lines = result.stdout.splitlines()
    assert result.returncode == 0 and lines[0].startswith("ACCEPTED  F1 goes from 0.0 to 100.0")
    assert [line.split()[:2] for line in lines[4:10]] == [["better", str(row["id"])] for row in MILLS]
    text = Page(file.read_text(encoding="utf-8")).text
    assert text.index("traffic may move") < text.index("Changed answers (6)") < text.index("Why they differ")


def test_a_random_model_does_not_replace_one_that_reads(blue, server, mills):
    report = report_of("compare", server.url, blue.url, "--input", mills, *BY_QUALITY)
    assert (report["verdict"], report["exit_status"]) == ("worse", 1)
    assert [report["quality"][name] for name in ("wins", "losses", "ties")] == [0, 6, 0]
    assert {item["change"] for item in report["changed_answers"] if item["mode"] == "defaults"} == {"worse"}


def test_a_few_ties_prove_nothing(blue, drifted, mills):
    report = report_of("compare", blue.url, drifted.url, "--input", mills, *BY_QUALITY)
    assert (report["verdict"], report["exit_status"], report["quality"]["ties"]) == ("unknown", 3, 6)
    assert "too few questions to tell" in report["summary"] and report["quality"]["questions_needed"] > 100


@pytest.mark.acceptance
def test_an_answer_to_an_unanswerable_question_is_a_loss(blue, tiny, tmp_path):
    rows = [row | {"answers": []} for row in MILLS]
    options = "--input", write_questions(tmp_path / "q.jsonl", rows), *BY_QUALITY
    with Server(tiny("withholding", contract="[acceptance]\nmin_confidence = 0.5"), threads=1) as silent:
        report = report_of("compare", silent.url, blue.url, *options)
        back = report_of("compare", blue.url, silent.url, *options)
        assert run("check", silent.url).returncode == 0
    assert (report["verdict"], report["quality"]["losses"], report["causes"]) == ("worse", 6, ["contract"])
    assert "min_confidence goes from 0.5 to 0.0" in report["summary"]
    assert (back["verdict"], back["quality"]["wins"]) == ("accepted", 6)


def test_a_better_green_must_still_agree_with_itself(blue, server, mills, tmp_path):
    routes = f"location / {{ proxy_pass {server.url}; }} location /v2/models/rag_pipeline_stream/ "
    routes += f"{{ proxy_pass {blue.url}; }}"
    with gateway(tmp_path, routes) as port:
        report = report_of("compare", blue.url, f"http://127.0.0.1:{port}", "--input", mills, *BY_QUALITY)
    assert (report["quality"]["outcome"], report["exit_status"]) == ("within", 1)
    assert "Green disagreed with itself" in report["summary"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-f1-loss", "2", "--input", "golden"], "needs labelled questions"),
        (["--max-f1-loss", "nan"], "give F1 points from 0 to 100"),
    ],
)
def test_a_gate_that_cannot_judge_does_not_pass(blue, options, message):
    result = run("compare", blue.url, blue.url, *options)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def reranker(digit):
    return {"model": "cross-encoder", "weights_sha256": digit * 64, "statistics_sha256": digit * 64}


@pytest.mark.parametrize(
    ("ours", "theirs", "cause", "facts"),
    [
        ({}, {"confidence": {"weights": [1, 2, 3, 4]}}, "contract", ["confidence.weights"]),
        ({}, {"reranker": reranker("a")}, "reranker", ["model", "SHA-256"]),
        ({"reranker": reranker("a")}, {"reranker": reranker("b")}, "reranker", ["SHA-256"]),
    ],
)
def test_what_only_some_bundles_record_is_a_cause(blue, ours, theirs, cause, facts):
    with open_slot("blue", blue.url, None, None, 60) as slot:
        plain = slot.probe().model_dump()

    def described(change):
        fields = copy.deepcopy(plain)
        fields["manifest" if "reranker" in change else "contract"] |= change
        return Description.model_validate(fields)

    found = compare_facts(described(ours), described(theirs))
    assert (causes_of(found), [fact.name for fact in found if fact.is_cause]) == ([cause], facts)


@pytest.mark.acceptance
def test_a_changed_reranker_on_real_servers(blue, tiny, tmp_path):
    one, other = (
        tiny(
            f"reranker-{seed}",
            contract=reranker_section(write_tiny_reranker(tmp_path / str(seed), seed=seed)),
        )
        for seed in (0, 1)
    )
    with Server(one, threads=1) as first, Server(other, threads=1) as second:
        for url in (blue.url, first.url):
            report = report_of("compare", url, second.url, "--sample", "1")
            assert (report["exit_status"], report["causes"]) == (1, ["reranker"]), report["summary"]
        checked = report_of("check", first.url)
    assert checked["exit_status"] == 0 and "golden scores" in {
        item["subject"] for item in checked["findings"]
    }


@pytest.mark.acceptance
@pytest.mark.parametrize("is_base_green", [True, False])
def test_base_replaces_small_and_small_does_not_replace_base(server, built, tmp_path, is_base_green):
    questions = write_questions(tmp_path / "squad.jsonl", data_rows("squad.jsonl")[::4])
    with Server(built("base", "--contract", "direct")) as base:
        urls = (server.url, base.url) if is_base_green else (base.url, server.url)
        report = report_of("compare", *urls, "--input", questions, *BY_QUALITY)
    print(report["summary"])
    assert (report["verdict"], report["exit_status"]) == (("accepted", 0) if is_base_green else ("worse", 1))
