"""Dead and hung processes end `serve`, so that no client waits; busy ones do not."""

import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from tritonclient.grpc import service_pb2

from rag_pipeline.client import Client, PipelineError
from rag_pipeline.launcher import Server, heartbeat
from rag_pipeline.launcher.watch import Watch
from tests.support.commands import Running, call_toy, serving, wait_until, write_toy
from tests.support.fronts import fronted
from tests.support.rehearsal.rig import rehearsal_rig
from tests.support.rehearsal.stand_in import FAULTS
from tests.support.rollouts import metrics_of
from tests.support.traffic import BRIDGE, STORY
from tests.support.witness import logged, stock_stub

WATCHED = "answer_extractor"  # a toy of this name is probed as the real one is


def test_a_dead_model_ends_serve_and_frees_its_client(tmp_path):
    with ThreadPoolExecutor() as pool, serving(write_toy(tmp_path)) as running:
        reply = pool.submit(call_toy, running.ready().url, "sleep 600")
        running.wait_for("toy working")
        running.model("toy").kill()
        assert running.exit_status() == 1
        assert isinstance(reply.exception(), httpx.TransportError) or "not healthy" in reply.result().text
    assert "model toy" in running.output and "has died" in running.output


def test_the_watch_sees_a_silent_model_a_suspended_one_and_the_servers_end(tmp_path, monkeypatch):
    """The test makes the ticks, so no time need pass. test_symptoms.py has the rules."""
    monkeypatch.setattr(heartbeat, "_PAUSE_SECONDS", 0.01)
    with (
        ThreadPoolExecutor() as pool,
        Server(write_toy(write_toy(tmp_path), WATCHED)) as server,
        Watch(server, hang_seconds=1) as watch,
    ):
        pool.submit(call_toy, server.url, "sleep 600")
        logged(server, "toy working")
        wait_until(lambda: watch._heartbeats[WATCHED].replies)
        for _ in range(3):  # other people's models may take as long as they like
            replies = watch._heartbeats[WATCHED].replies
            wait_until(lambda replies=replies: watch._heartbeats[WATCHED].replies > replies)
            assert watch.tick() is None
        pool.submit(call_toy, server.url, "sleep 600", WATCHED)
        logged(server, "(?s)toy working.*toy working")
        assert re.search(f"model {WATCHED} .*--hang-seconds", wait_until(watch.tick))
        for model in ("toy", WATCHED):
            os.kill(server.model_pid(model), signal.SIGSTOP)
        wait_until(lambda: "suspended" in watch.tick())
        os.kill(server.pid, signal.SIGKILL)
        wait_until(lambda: watch.tick() == "tritonserver ended by SIGKILL")


@pytest.mark.acceptance
def test_a_long_queue_is_no_hang(tmp_path):
    with ThreadPoolExecutor(8) as pool, serving(write_toy(tmp_path, WATCHED), "--hang-seconds=3") as running:
        replies = [pool.submit(call_toy, running.ready().url, "sleep 1.2", WATCHED) for _ in range(7)]
        assert [reply.result().status_code for reply in replies] == [200] * 7
        assert running.process.poll() is None


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("model", "number"),
    [
        ("rag_t5", signal.SIGKILL),
        ("rag_t5", signal.SIGSTOP),
        ("answer_extractor", signal.SIGSTOP),
        ("rag_t5_stream", signal.SIGKILL),
        ("answer_extractor_stream", signal.SIGKILL),
    ],
)
def test_each_real_model_is_watched(repository, model, number):
    with ThreadPoolExecutor() as pool, serving(repository) as running, Client(running.ready().url) as client:
        waiting = pool.submit(client.ask_many, [STORY] * 64, max_tokens=256, temperature=1.5)
        statistics = f"{running.url}/v2/models/rag_t5/stats"
        wait_until(lambda: httpx.get(statistics).json()["model_stats"][0]["inference_count"] >= 64)
        running.model(model).send_signal(number)
        assert running.exit_status() == 1
        assert isinstance(waiting.exception(timeout=5), PipelineError | None)
    assert f"model {model} " in running.output


@pytest.mark.acceptance
def test_a_stuck_decode_thread_is_a_hang_though_the_process_takes_requests(repository, tmp_path):
    copy = shutil.copytree(repository, tmp_path / "models", copy_function=os.symlink)
    model_file = copy / "rag_t5" / "1" / "model.py"
    source = model_file.read_text(encoding="utf-8")
    model_file.unlink()
    model_file.write_text(
        f"""{source}
import os, time
from rag_generator.engines.cpu import CpuEngine
step = CpuEngine.step
CpuEngine.step = lambda *given: time.sleep(600 * os.path.exists({str(tmp_path / "stick")!r})) or step(*given)
""",
        encoding="utf-8",
    )
    with serving(copy) as running:
        running.ready()
        (tmp_path / "stick").touch()
        assert running.exit_status() == 1
    assert "model rag_t5 " in running.output and "neither answered nor computed" in running.output


@pytest.mark.acceptance
def test_ask_does_not_wait_on_a_dead_server_of_its_own(repository, tmp_path):
    (tmp_path / "q.csv").write_text("question\n" + f"{STORY}\n" * 5000, encoding="utf-8")
    with Running("ask", "--input", tmp_path / "q.csv", "--repository", repository) as running:
        running.wait_for('"id": 1,')
        running.model("rag_t5").kill()
        assert running.exit_status() == 3
    assert "rag_t5" in running.output and "has died" in running.output


@pytest.mark.acceptance
def test_reloading_under_load_loses_nothing(repository, tmp_path):
    copy = shutil.copytree(repository, tmp_path / "models")
    done = threading.Event()

    def keep_asking(url, stream):
        with Client(url, retries=0) as client:
            while not done.wait(0.1):
                question = ("When did it open?", BRIDGE)
                answers.append(list(client.stream(*question))[-1] if stream else client.ask(*question))

    answers = []
    with ThreadPoolExecutor() as pool, serving(copy, "--open-api", "model-repository") as running:
        urls = (running.ready().url, running.grpc_url)
        clients = [pool.submit(keep_asking, url, stream) for url in urls for stream in (False, True)]
        try:
            for model in ("rag_t5", "answer_extractor"):
                before, count = running.model(model), len(answers)
                wait_until(lambda count=count: len(answers) > count + 4)
                (copy / model / "1" / "model.py").touch()
                load = httpx.post(f"{running.url}/v2/repository/models/{model}/load", timeout=120)
                assert load.is_success, load.text
                wait_until(lambda before=before: not before.is_running())
                running.wait_for("Ready")  # which notes the new process
            count = len(answers)
            wait_until(lambda: len(answers) > count + 4)
        finally:
            done.set()
        assert [client.exception() for client in clients] == [None] * 4
        metrics = metrics_of(running)
        successes = sum(
            value for name, value in metrics.items() if name.startswith("answer_extraction_success")
        )
        assert successes == len(answers) <= metrics["rag_request_duration_seconds_count"]
        assert [value for name, value in metrics.items() if name.startswith("rag_bundle_info")] == [1]
        assert running.process.poll() is None
        assert httpx.get(f"{running.url}/v2/logging").status_code == 403
    assert len(set(answers)) == 1


def test_nothing_is_ready_while_the_generator_fails_its_step(tmp_path, monkeypatch):
    """Plans take their golden check only at that step, after Triton has called them ready."""
    model = write_toy(tmp_path / "models", "rag_t5") / "rag_t5"
    with (model / "config.pbtxt").open("a", encoding="utf-8") as config:
        config.write('input [{ name: "describe" data_type: TYPE_BOOL dims: [1] optional: true }]\n')
        config.write('output [{ name: "description" data_type: TYPE_STRING dims: [1] }]\n')
    with (model / "1" / "model.py").open("a", encoding="utf-8") as source:
        source.write(f"""
    def execute(self, requests):
        code = open({str(fault := tmp_path / "fault")!r}, encoding="ascii").read()
        error = pb_utils.TritonError("Other logits.", getattr(pb_utils.TritonError, code)) if code else None
        text = pb_utils.get_input_tensor_by_name(requests[0], "text_input").as_numpy()
        return [pb_utils.InferenceResponse([pb_utils.Tensor("description", text)], error=error)]
""")
    monkeypatch.setattr(heartbeat, "_PAUSE_SECONDS", 0.01)
    fault.write_text("UNAVAILABLE")
    with (
        Server(model.parent) as server,
        Watch(server) as watch,
        fronted(server, is_ready=watch.is_ready) as front,
    ):

        def readiness():
            paths = ("health/ready", "models/rag_t5/ready")
            with stock_stub(front.grpc_url) as stub:
                ready = stub.ServerReady(service_pb2.ServerReadyRequest()).ready
            return {ready, *(httpx.get(f"{front.url}/v2/{path}").is_success for path in paths)}

        assert "Other logits." in watch.wait_for_first_step() and readiness() == {False}
        fault.write_text("")
        wait_until(lambda: readiness() == {True})
        fault.write_text("INTERNAL")  # as after a reload
        wait_until(lambda: readiness() == {False})
        assert httpx.get(f"{front.url}/v2/health/live").is_success


@pytest.mark.acceptance
def test_serve_opens_no_port_for_plans_that_fail_their_golden_check(tmp_path):
    rig = rehearsal_rig(tmp_path)
    plans, faults = rig.build(tmp_path / "models"), tmp_path / "faults"
    faults.mkdir()
    env = {FAULTS: str(faults), "RAG_PIPELINE_CUDA_GRAPHS": "true"}
    with serving(plans, "--tritonserver", rig.tritonserver, env=env) as running:
        assert httpx.get(f"{running.ready().url}/v2/health/ready").is_success
    (faults / "stale").touch()
    with serving(plans, "--tritonserver", rig.tritonserver, env=env) as running:
        assert running.exit_status() == 1
    assert "Ready:" not in running.output
    assert re.search("did not become ready.*golden logits", running.output)
