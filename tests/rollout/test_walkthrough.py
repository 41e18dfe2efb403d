"""Runs every command of docs/walkthrough.md, as it stands but for the ports."""

import json
import re
from collections import defaultdict
from contextlib import closing

import pytest

from build_engines.checkpoint.source import find_model
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle, read_manifest
from rag_generator.engines.cpu import CpuEngine
from rag_generator.request import Request
from rag_generator.service import Service
from tests.support.building import write_contract
from tests.support.commands import run
from tests.support.models import SMALL
from tests.support.needs import ROOT, data_rows, program
from tests.support.ports import free_port
from tests.support.question_files import write_questions
from tests.support.rollouts import ENVIRONMENT
from tests.support.tiny_models import write_tiny_t5

MODEL_PART, DOCUMENTS_PART = (ROOT / "docs/walkthrough.md").read_text("utf-8").split("\n## 7. ")
(BUILD, *LATER_STEPS), DOCUMENTS_STEPS = (
    re.findall(r"(?ms)^```sh\n(.*?)^```", part) for part in (MODEL_PART, DOCUMENTS_PART)
)


def shell(script, folder):
    ending = "trap 'jobs -p | xargs -r kill; wait' EXIT\n"
    result = run("-euc", ending + script, command=["bash"], cwd=folder, env=ENVIRONMENT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def on_free_ports(steps, known=()):
    program("curl")
    ports = defaultdict(lambda: str(free_port()), known)
    return re.sub(r"\b8\d0\d\b", lambda match: ports[match[0]], "".join(steps))


def walk_on(folder, blue):
    (folder / "blue").symlink_to(blue.repository)
    shown = shell(on_free_ports(LATER_STEPS, {"8000": blue.url.split(":")[2]}), folder)

    old, new, live = (
        read_manifest(folder / name / BUNDLE_PATH).bundle_id for name in ("blue", "green", "live")
    )
    threshold = json.loads((folder / "eval.json").read_bytes())["min_confidence"]
    assert live == old != new and threshold > 0
    assert re.search(rf"(?m)^{new} .* folder:.* gate passed", shown)
    verdict = re.search(rf"(?m)^ACCEPTED .*min_confidence goes from 0.0 to {threshold}\.", shown)
    assert verdict and shown.splitlines()[-1].startswith("PASSED"), shown
    assert all("<svg" in (folder / name).read_text("utf-8") for name in ("eval.html", "compare.html"))
    print(verdict[0])


@pytest.mark.acceptance
def test_with_a_tiny_model(blue, tmp_path):
    write_tiny_t5(tmp_path / "my-t5", seed=1)
    write_contract(tmp_path / "contract.toml")
    shell(BUILD, tmp_path)
    # A random model is right only by decree: its surer answers become the labels, and the rest have none.
    bundle = open_bundle(tmp_path / "green" / BUNDLE_PATH)
    asked = [Request(f"Who is {n}?", (f"It is {n * 7919}.",)) for n in range(32)]
    with closing(CpuEngine(bundle.folder, bundle.manifest.shape, 1)) as engine:
        answers = list(Service(engine, bundle.tokenizer, bundle.contract).answer(asked))
    least = sorted(answer.confidence for answer in answers)[10]
    rows = [
        {"question": request.question, "context": request.context}
        | {"answers": [answer.text_output] * (answer.confidence >= least)}
        for request, answer in zip(asked, answers, strict=True)
    ]
    write_questions(tmp_path / "dev.jsonl", rows[:24])
    write_questions(tmp_path / "test.jsonl", rows[24:])
    walk_on(tmp_path, blue)


@pytest.mark.acceptance
def test_with_real_weights_and_questions(server, tmp_path):
    """Green has blue's weights, from a folder. It wins by withholding where the passage is another's."""
    source = find_model(SMALL, None)
    (tmp_path / "my-t5").mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / "my-t5" / name).symlink_to(source.file(name))
    (tmp_path / "contract.toml").touch()
    rows = data_rows("squad.jsonl")[::5]
    rows += [row | {"context": rows[n - 100]["context"], "answers": []} for n, row in enumerate(rows[:100])]
    write_questions(tmp_path / "dev.jsonl", rows[::2])
    write_questions(tmp_path / "test.jsonl", rows[1::2])
    shell(BUILD, tmp_path)
    walk_on(tmp_path, server)


def test_a_deleted_page_is_stopped_and_named(repository, tmp_path):
    pages = {
        "warranty": ("How long does the warranty last?", "The warranty lasts two years."),
        "returns": ("Within how many days can goods be returned?", "Goods can be returned within 30 days."),
        "hours": ("When does the shop open?", "The shop opens at nine."),
    }
    (tmp_path / "blue").symlink_to(repository)
    (tmp_path / "handbook").mkdir()
    for name, (_, text) in pages.items():
        (tmp_path / "handbook" / f"{name}.md").write_text(f"# {name.title()}\n\n{text}\n", encoding="utf-8")
    write_questions(tmp_path / "asked.jsonl", [{"question": question} for question, _ in pages.values()])
    shown = shell(on_free_ports(DOCUMENTS_STEPS), tmp_path)
    assert "PASSED" in shown and shown.endswith("Traffic stays.\n")
    assert re.search(r"defaults +How long does the warranty last\? +two years .* warranty\.md", shown)
    assert re.search(r"(?m)^DRIFT +2 of 3 answers .* documents\. Removed: warranty\.md\.", shown)
