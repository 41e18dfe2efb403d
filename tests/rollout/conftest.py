"""Slots on a tiny random model. Its answers are nonsense, but they drift as a real model's do."""

import functools
from urllib.parse import urlsplit

import pytest

from rag_pipeline.launcher import Server
from tests.support.fronts import fronted
from tests.support.question_files import write_questions
from tests.support.rollouts import run
from tests.support.tiny_models import ANY_LOSS, write_tiny_t5

TOWNS = ("Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Gorse", "Hazel")


def rows(template):
    return [
        {"id": town, "question": f"When was {town} founded?", "context": template.format(town, 1800 + number)}
        | {"answers": [str(1800 + number)]}
        for number, town in enumerate(TOWNS)
    ]


@pytest.fixture(scope="session")
def questions(tmp_path_factory):
    return write_questions(tmp_path_factory.mktemp("questions") / "towns.jsonl", rows("{} dates from {}."))


@pytest.fixture(scope="session")
def briefly(tmp_path_factory):
    """Options that make `compare` ask one labelled question, in every mode."""
    file = tmp_path_factory.mktemp("questions") / "town.jsonl"
    return "--input", write_questions(file, rows("{} dates from {}.")[:1])


@pytest.fixture(autouse=True)
def one_question_a_mode(monkeypatch):
    """For `check`, which has no --sample."""
    monkeypatch.setattr("rag_pipeline.rollout.matrix.DEFAULT_SAMPLE", 1)


@pytest.fixture(scope="session")
def tiny(questions, tmp_path_factory):
    """`tiny(name, ...)` builds blue's repository, but for what is named. `contract` is more TOML."""

    @functools.cache
    def build(name, *, seed=0, precision="int8", max_tokens=6, contract="", passage=None, edit=None):
        folder = tmp_path_factory.mktemp(name)
        model = write_tiny_t5(folder / "model", seed=seed)
        if edit:
            edit(model)
        text = f"[generation]\nmax_tokens = {max_tokens}\n{contract}"
        (folder / "contract.toml").write_text(text, encoding="utf-8")
        options = ["--model", model, "--contract", folder / "contract.toml", "--precision", precision]
        if precision == "int8":
            calibration = [
                row | {"question": f"How old is {row['id']}?"} for row in rows(passage or "{}: {}")
            ]
            options += ["--calibration", write_questions(folder / "calibration.jsonl", calibration)]
            options += ["--eval", questions, *ANY_LOSS]
        result = run("build", *options, "--out", folder / "repository")
        assert result.returncode == 0, result.stderr
        return folder / "repository"

    return build


@pytest.fixture(scope="session")
def blue(tiny):
    with Server(tiny("blue"), threads=1) as running:
        yield running


@pytest.fixture(scope="session")
def twin(blue):
    """Blue at other addresses: behind `serve`'s front, which runs in this process."""
    with fronted(blue) as front:
        front.ports = {"http": urlsplit(front.url).port}
        yield front


@pytest.fixture(scope="session")
def drifted(tiny):
    """Blue's weights in FP32."""
    with Server(tiny("fp32", precision="fp32"), threads=1) as running:
        yield running
