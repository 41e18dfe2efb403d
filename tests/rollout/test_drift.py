"""Each kind of drift, between two real bundles, is caught and given its own name and no other."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import httpx
import pytest

from rag_generator.request import Answer
from rag_pipeline.launcher import Server
from tests.support.commands import COMMAND, serving
from tests.support.local_slots import compare_locally, local_url
from tests.support.needs import data_rows
from tests.support.question_files import write_questions
from tests.support.rollouts import SMALL, gateway, report_of, run

long = pytest.mark.acceptance


def split_the_delimiter(model):
    tokenizer = json.loads((model / "tokenizer.json").read_bytes())
    next(entry for entry in tokenizer["model"]["vocab"] if entry[0] == "▁Answer")[1] = -1000.0
    (model / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")


def differences(report):
    return {fact["name"]: (fact["blue"], fact["green"]) for fact in report["facts"] if fact["is_cause"]}


def test_twins_pass_whatever_their_threads_batches_and_protocol(blue):
    with local_url(blue.repository, threads=2, max_batch_rows=3) as twin:
        report = report_of("compare", f"grpc://{blue.grpc_address}", twin, *SMALL)
    assert (report["verdict"], report["exit_status"], report["causes"]) == ("same", 0, []), report["summary"]
    assert {"defaults", "temperature 1.0", "4 beams", "2 beams, streamed"} <= {
        m["mode"] for m in report["modes"]
    }
    assert all(mode["same_bits"] == mode["questions"] > 0 for mode in report["modes"])
    assert {"name": "threads", "blue": "1", "green": "2", "topic": "settings", "is_cause": False} in report[
        "facts"
    ]


def test_fp32_against_int8(blue, drifted):
    defaults = "--input", "golden", "--max-f1-loss", "off", "--min-agreement", "same-bits"
    report = report_of("compare", blue.url, drifted.url, *SMALL, *defaults)
    assert (report["verdict"], report["exit_status"], report["causes"]) == ("drift", 1, ["precision"])
    assert differences(report) == {"precision": ("int8", "fp32")}
    trace = report["traces"][0]
    assert trace["first_differing_step"] == 1 and trace["largest_logit_gap"] > 0
    swap = trace["swapped_tokens"]
    assert swap["blue"]["piece"] != swap["green"]["piece"] and swap["blue_lead"] >= 0 <= swap["green_lead"]


def test_a_tokenizer_that_splits_the_delimiter_differently(tiny, briefly):
    report = compare_locally(tiny("blue"), tiny("tokenizer", edit=split_the_delimiter), *briefly)
    assert (report["exit_status"], report["causes"]) == (1, ["tokenizer"])
    fork = report["traces"][0]["prompt_tokens"]
    assert (fork["blue"]["piece"], fork["green"]["piece"]) == ("▁Answer", "▁")


@pytest.mark.parametrize(
    ("name", "change", "cause", "fact"),
    [
        pytest.param("shorter", {"max_tokens": 3}, "contract", "generation.max_tokens", marks=long),
        pytest.param(
            "beams", {"contract": "beam_width = 2"}, "contract", "generation.beam_width", marks=long
        ),
        pytest.param(
            "delimiter",
            {"contract": '[extraction]\ndelimiters = ["Result:"]'},
            "contract",
            "extraction.delimiters",
            marks=long,
        ),
        pytest.param(
            "stop", {"contract": '[extraction]\nstop = ["the"]'}, "contract", "extraction.stop", marks=long
        ),
        pytest.param("weights", {"seed": 1}, "weights", "SHA-256", marks=long),
        pytest.param(
            "data", {"passage": "Of {} we know little: {}?"}, "calibration", "data SHA-256", marks=long
        ),
    ],
)
def test_one_change_to_the_build(tiny, name, change, cause, fact):
    report = compare_locally(tiny("blue"), tiny(name, **change), *SMALL)
    assert (report["exit_status"], report["causes"], list(differences(report))) == (1, [cause], [fact])
    print(f"{name}: {report['summary']}")


def test_a_variable_that_changes_arithmetic_is_named_and_no_other_is_reported(tiny, briefly, monkeypatch):
    name = "NVIDIA_TF32_OVERRIDE"
    inherited = os.environ.get(name)
    other = "1" if inherited == "0" else "0"
    with local_url(tiny("blue")) as blue:
        monkeypatch.setenv(name, other)
        monkeypatch.setenv("HF_TOKEN", "hf_hunter2")
        with local_url(tiny("blue")) as green:
            report = report_of("compare", blue, green, *briefly)
    assert report["causes"] == ["environment"]
    assert differences(report) == {name: (inherited, other)}
    assert "hunter2" not in json.dumps(report)


@long
def test_another_onnx_runtime(blue, tiny, tmp_path):
    """A second environment with an older ONNX Runtime, and behind it all else from this one."""
    other = "1.23.2"
    assert other != metadata.version("onnxruntime")
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", f"onnxruntime=={other}"]
    subprocess.run(pip, check=True, capture_output=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})\n", encoding="utf-8")

    with serving(tiny("blue"), command=(python, COMMAND)) as green:
        report = report_of("compare", blue.url, green.ready().url, *SMALL)
    assert (report["exit_status"], report["causes"]) == (1, ["versions"]), report["summary"]
    assert differences(report) == {"onnxruntime": (metadata.version("onnxruntime"), other)}
    print(report["summary"])


@pytest.mark.parametrize("model", ["rag_t5", pytest.param("answer_extractor_stream", marks=long)])
def test_a_dead_process_behind_a_ready_server(blue, tiny, model):
    with Server(tiny("blue"), threads=1) as green:
        os.kill(green.model_pid(model), signal.SIGKILL)
        assert httpx.get(f"{green.url}/v2/health/ready", trust_env=False).is_success
        probe = run("check", "--quick", green.url)
        report = report_of("compare", blue.url, green.url, "--min-agreement", "0")
        both = report_of("compare", green.url, green.url)
    assert probe.returncode == 1 and f"model {model} has died" in probe.stdout
    assert (report["verdict"], report["exit_status"]) == ("broken", 1)
    assert f"green is broken: the process of its model {model} has died" in report["summary"]
    assert (both["verdict"], both["exit_status"]) == ("unknown", 3)


def test_facts_that_agree_and_bits_that_do_not(blue, briefly, tmp_path):
    rewriting = f"location / {{ proxy_pass {blue.url}; sub_filter v1: v0:; sub_filter_types *; }}"
    with gateway(tmp_path, rewriting) as port:
        report = report_of("compare", blue.url, f"http://127.0.0.1:{port}", *briefly)
    assert (report["verdict"], report["causes"], report["agreement"]) == ("drift", [], 1)
    assert "Every fact that the servers report agrees, but their bits do not" in report["summary"]


def test_unlike_replicas_behind_one_url_fail_even_an_upgrade(blue, drifted, briefly, tmp_path):
    routes = f"location / {{ proxy_pass {blue.url}; }} "
    routes += f"location /v2/models/rag_pipeline_stream/ {{ proxy_pass {drifted.url}; }}"
    with gateway(tmp_path, routes) as port:
        report = report_of("compare", blue.url, f"http://127.0.0.1:{port}", "--min-agreement", "0", *briefly)
    assert report["exit_status"] == 1 and "Green disagreed with itself" in report["summary"]
    assert {(item["slot"], item["mode"].endswith("streamed")) for item in report["inconsistencies"]} == {
        ("green", True)
    }


def test_an_upgrade_is_judged_by_its_answers(blue, drifted, questions):
    command = "compare", blue.url, drifted.url, "--input", questions, *SMALL, "--min-agreement"
    refused = report_of(*command, "1")
    changed = [item for item in refused["changed_answers"] if item["mode"] == "defaults"]
    assert (refused["verdict"], refused["exit_status"]) == ("drift", 1)
    assert 0 < len(changed) == 8 * (1 - refused["agreement"])
    assert refused["blue"]["f1"] is not None and refused["green"]["f1"] is not None

    accepted = run(*command, refused["agreement"])
    assert accepted.returncode == 0 and "ACCEPTED" in accepted.stdout and "F1" in accepted.stdout
    assert all(item["question"] in accepted.stdout for item in changed)


@long
def test_a_server_and_the_service_in_process_are_twins(server, repository):
    with local_url(repository) as green:
        report = report_of("compare", server.url, green)
    assert report["verdict"] == "same"


@long
def test_a_real_model_from_fp32_to_int8(server, fp32_repository, tmp_path):
    labelled = write_questions(tmp_path / "squad.jsonl", data_rows("squad.jsonl", 100))
    with local_url(fp32_repository) as fp32:
        report = report_of(
            "compare", fp32, server.url, "--input", labelled, "--min-agreement", "0.85", *SMALL
        )
    print(f"{report['summary']} F1 {report['blue']['f1']:.1f} and {report['green']['f1']:.1f}.")
    assert (report["verdict"], report["causes"]) == ("accepted", ["precision"])
    assert min(report["blue"]["f1"], report["green"]["f1"]) > 70


@pytest.mark.parametrize(
    ("output", "value"), [("quote", "Other words."), ("answer_type", "list"), ("passage_scores", (0.5,))]
)
def test_any_output_that_differs_is_a_drift_and_is_named(tiny, briefly, output, value):
    with (
        local_url(tiny("blue")) as blue,
        local_url(tiny("blue"), lambda answer: dataclasses.replace(answer, **{output: value})) as green,
    ):
        report = report_of("compare", blue, green, *briefly)
    assert (report["verdict"], list(report["differing_outputs"])) == ("drift", [output])


@pytest.mark.parametrize(
    "lacked", [[field.name for field in dataclasses.fields(Answer) if field.default is None], ["threshold"]]
)
def test_outputs_that_blue_lacks_are_left_out_but_green_may_not_lose_one(tiny, briefly, lacked):
    with (
        local_url(tiny("blue")) as new,
        local_url(tiny("blue"), lambda answer: dataclasses.replace(answer, **dict.fromkeys(lacked))) as old,
    ):
        forward, back = report_of("compare", old, new, *briefly), report_of("compare", new, old, *briefly)
    assert forward["verdict"] == "same" and f"blue lacks them: {', '.join(lacked)}." in forward["summary"]
    assert (back["verdict"], back["causes"], back["differing_outputs"]) == ("drift", ["versions"], {})
