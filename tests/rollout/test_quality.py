"""`compare --max-loss`, and the causes that change which answers are given."""

import copy
from dataclasses import replace

import pytest

from rag_evaluation.paired import paired_difference
from rag_pipeline.cli.slots import open_slot
from rag_pipeline.rollout.causes import causes_of, compare_facts
from rag_pipeline.rollout.description import Description
from tests.support.local_slots import compare_locally, local_url
from tests.support.needs import data_rows
from tests.support.pages import Page
from tests.support.question_files import write_questions
from tests.support.rollouts import gateway, report_of, run
from tests.support.tiny_rerankers import reranker_section, write_tiny_reranker

BY_QUALITY = ("--sample", "1", "--max-loss", "2")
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
    assert result.returncode == 0 and lines[0].startswith("ACCEPTED  Right answers go from 0.0% to 100.0%")
    assert [line.split()[:2] for line in lines[4:10]] == [["better", str(row["id"])] for row in MILLS]
    text = Page(file.read_text(encoding="utf-8")).text
    assert text.index("traffic may move") < text.index("Changed answers (6)") < text.index("Why they differ")


def test_a_random_model_does_not_replace_one_that_reads(blue, server, mills):
    report = report_of("compare", server.url, blue.url, "--input", mills, *BY_QUALITY)
    assert (report["verdict"], report["exit_status"]) == ("worse", 1)
    assert [report["quality"][name] for name in ("wins", "losses", "ties")] == [0, 6, 0]
    assert {item["change"] for item in report["changed_answers"] if item["mode"] == "defaults"} == {"worse"}


@pytest.mark.parametrize(
    ("question", "expected", "right", "wrong"),
    [
        ("How long is the timeout?", "900 seconds", "900 seconds", "30 seconds"),
        (
            "Who wrote the report?",
            "The report was written by Ada Byron in her last year.",
            "Ada Byron",
            "the report was written",
        ),
    ],
)
def test_the_gate_judges_as_eval_does(tiny, tmp_path, question, expected, right, wrong):
    rows = [{"question": question, "context": f"Note {n}.", "answers": [expected]} for n in range(6)]

    def saying(text):
        return local_url(tiny("blue"), lambda answer: replace(answer, text_output=text, quote=""))

    with saying(right) as blue, saying(wrong) as green:
        report = report_of(
            "compare", blue, green, "--input", write_questions(tmp_path / "q.jsonl", rows), *BY_QUALITY
        )
    assert (report["verdict"], report["blue"]["right"], report["green"]["right"]) == ("worse", 100, 0)


def test_a_quotation_counts_only_where_both_slots_give_one(tiny, tmp_path):
    steps = "Open the console, choose the stream, select Edit retention, and enter the hours."
    row = {"question": "How do I keep records longer?", "context": steps, "answers": [steps], "kind": "long"}
    options = "--input", write_questions(tmp_path / "q.jsonl", [row]), *BY_QUALITY

    def quoting(quote):
        return local_url(tiny("blue"), lambda answer: replace(answer, text_output="It is easy", quote=quote))

    with quoting(steps) as green, quoting("") as unhelpful, quoting(None) as older:
        shares = [
            report_of("compare", blue, green, *options)["green"]["right"] for blue in (unhelpful, older)
        ]
    assert shares == [100, 0]


@pytest.mark.parametrize(("max_loss", "ties"), [(2, 125), (5, 49)])
def test_the_ties_that_the_manual_says_it_takes(max_loss, ties):
    outcomes = [paired_difference([1] * n, [1] * n, max_loss).outcome for n in (ties - 1, ties)]
    assert outcomes == ["undecided", "within"]


def test_a_few_ties_prove_nothing(blue, drifted, mills):
    report = report_of("compare", blue.url, drifted.url, "--input", mills, *BY_QUALITY)
    assert (report["verdict"], report["exit_status"], report["quality"]["ties"]) == ("unknown", 3, 6)
    assert "too few questions to tell" in report["summary"] and report["quality"]["questions_needed"] > 100


def test_an_answer_to_an_unanswerable_question_is_a_loss(tiny, tmp_path):
    rows = [row | {"answers": []} for row in MILLS]
    options = "--input", write_questions(tmp_path / "q.jsonl", rows), *BY_QUALITY
    withholding = tiny("withholding", contract="[acceptance]\nmin_confidence = 0.5")
    with local_url(withholding) as silent, local_url(tiny("blue")) as blue:
        report = report_of("compare", silent, blue, *options)
        back = report_of("compare", blue, silent, *options)
        assert run("check", silent).returncode == 0
    said = back["changed_answers"][0]
    assert (back["green"]["withheld"], said["green"]["threshold"]) == (6, 0.5) and said["green"]["withheld"]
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
        (["--max-f1-loss", "nan"], "give points from 0 to 100"),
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
        if "reranker" in change:
            fields["golden"]["reranker"] = {"platform": {}, "probes": [], "scores": []}
        return Description.model_validate(fields)

    found = compare_facts(described(ours), described(theirs))
    assert (causes_of(found), [fact.name for fact in found if fact.is_cause]) == ([cause], facts)


@pytest.mark.acceptance
def test_a_changed_reranker(tiny, tmp_path):
    one, other = (
        tiny(
            f"reranker-{seed}",
            contract=reranker_section(write_tiny_reranker(tmp_path / str(seed), seed=seed)),
        )
        for seed in (0, 1)
    )
    with local_url(tiny("blue")) as blue, local_url(one) as first, local_url(other) as second:
        for url in (blue, first):
            report = report_of("compare", url, second, "--sample", "1")
            assert (report["exit_status"], report["causes"]) == (1, ["reranker"]), report["summary"]
        checked = report_of("check", first)
    assert checked["exit_status"] == 0 and "golden scores" in {
        item["subject"] for item in checked["findings"]
    }


@pytest.mark.acceptance
@pytest.mark.parametrize("is_base_green", [True, False])
def test_base_replaces_small_and_small_does_not_replace_base(repository, built, tmp_path, is_base_green):
    questions = write_questions(tmp_path / "squad.jsonl", data_rows("squad.jsonl")[::4])
    base = built("base", "--contract", "direct")
    pair = (repository, base) if is_base_green else (base, repository)
    report = compare_locally(*pair, "--input", questions, *BY_QUALITY)
    print(report["summary"])
    assert (report["verdict"], report["exit_status"]) == (("accepted", 0) if is_base_green else ("worse", 1))
