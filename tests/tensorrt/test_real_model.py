"""The real models' Q/DQ graphs, on ONNX Runtime."""

from contextlib import closing

import pytest

from build_engines.build import BuildOptions, build
from build_engines.checkpoint.source import DEFAULT_MODEL
from build_engines.gate import answers as gate
from rag_evaluation.questions import read_questions
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle, read_manifest
from rag_generator.engines.cpu import CpuEngine
from rag_generator.platform import default_threads
from rag_generator.request import Request
from rag_generator.service import Service
from rag_pipeline.client import Client
from tests.support.models import SMALL
from tests.support.needs import data_file
from tests.support.rehearsal.builder import engine_in_process
from tests.support.rehearsal.rig import rehearsal_rig

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return rehearsal_rig(tmp_path_factory.mktemp("rig"), real_model=True)


@pytest.fixture(scope="module")
def real_plans(rig, tmp_path_factory):
    return rig.build(tmp_path_factory.mktemp("repository"))


def test_a_real_question_is_answered_through_bls(rig, real_plans):
    asked = ("When did the bridge open?", ["The bridge took five years to build.", "It opened in July 2000."])
    with rig.serve(real_plans) as server, Client(server.url) as client:
        assert client.ask(*asked).text_output == "July 2000"
        assert client.ask(*asked, beam_width=4).text_output == "July 2000"
        assert "".join(list(client.stream(*asked))[:-1]) == "July 2000"


def test_the_graphs_stay_within_one_and_a_half_f1_points_of_fp32(real_plans, fp32_repository):
    questions = read_questions(data_file("squad.jsonl"))
    bundle = open_bundle(real_plans / BUNDLE_PATH)
    shape, threads = bundle.manifest.shape, default_threads()

    def answers(engine):
        requests = (Request(question.question, question.context) for question in questions)
        return [a.text_output for a in Service(engine, bundle.tokenizer, bundle.contract).answer(requests)]

    with engine_in_process(bundle.folder, shape, concurrency=threads) as engine:
        int8 = answers(engine)
    with closing(CpuEngine(fp32_repository / BUNDLE_PATH, shape, threads)) as engine:
        accuracy = gate.measure(questions, answers(engine), int8, max_loss=1.5)
    print(f"\n{gate.summary(accuracy)} Standard error {accuracy.standard_error}.")
    gate.enforce(accuracy)


@pytest.mark.parametrize(
    ("model", "contract"), [(SMALL, "direct"), (DEFAULT_MODEL, "grounded")], ids=["small", "default"]
)
def test_the_graphs_pass_the_default_gates(model, contract, rig, tmp_path, monkeypatch):
    monkeypatch.setattr(rig.target, "open_engine", engine_in_process)
    build(BuildOptions(tmp_path, model, contract=contract), rig.target)
    built = read_manifest(tmp_path / BUNDLE_PATH)
    print(f"\n{gate.summary(built.accuracy)} {built.divergence}")
    assert built.divergence.tokens > 200 and built.divergence.mean > 0
