"""Dead and hung processes end `serve`, so that no client waits; busy ones do not."""

import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from rag_pipeline.client import Client, PipelineError
from tests.support.commands import Running, call_toy, serving, wait_until, write_toy
from tests.support.rollouts import metrics_of
from tests.support.traffic import BRIDGE, STORY

WATCHED = "answer_extractor"  # a toy of this name is probed as the real one is


def test_a_killed_server_ends_serve(tmp_path):
    with serving(write_toy(tmp_path)) as running:
        running.ready().model("toy").parent().kill()
        assert running.exit_status() == 1
    assert "tritonserver ended by SIGKILL" in running.output


@pytest.mark.parametrize(
    ("model", "request_text", "number", "diagnosis"),
    [
        ("toy", "sleep 600", signal.SIGKILL, "has died"),
        ("toy", "sleep 600", signal.SIGSTOP, "suspended"),
        (WATCHED, "sleep 600", None, "neither answered nor computed"),
        (WATCHED, "compute 600", None, "--hang-seconds"),
    ],
)
def test_a_dead_or_hung_model_ends_serve_and_frees_its_client(
    tmp_path, model, request_text, number, diagnosis
):
    limit = "2" if "compute" in request_text else "600"
    with (
        ThreadPoolExecutor() as pool,
        serving(write_toy(tmp_path, model), "--hang-seconds", limit) as running,
    ):
        reply = pool.submit(call_toy, running.ready().url, request_text, model)
        running.wait_for("toy working")
        if number:
            running.model(model).send_signal(number)
        assert running.exit_status() == 1
        assert isinstance(reply.exception(), httpx.NetworkError | httpx.RemoteProtocolError) or (
            "not healthy" in reply.result().text
        )
    assert f"model {model}" in running.output and diagnosis in running.output


def test_long_requests_and_long_queues_are_not_hangs(tmp_path):
    repository = write_toy(write_toy(tmp_path), WATCHED)
    with ThreadPoolExecutor(8) as pool, serving(repository, "--hang-seconds", "3") as running:
        url = running.ready().url
        replies = [pool.submit(call_toy, url, "sleep 8")]
        replies += [pool.submit(call_toy, url, "sleep 1.2", WATCHED) for _ in range(7)]
        assert [reply.result().status_code for reply in replies] == [200] * 8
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
        time.sleep(0.5)
        running.model(model).send_signal(number)
        start = time.monotonic()
        assert running.exit_status() == 1
        print(f"{number.name} to {model}: serve exited after {time.monotonic() - start:.1f} s")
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
                running.wait_for("Ready")
            time.sleep(1)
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


def test_no_port_opens_while_the_generator_fails_its_first_step(tmp_path):
    """Plans take their golden check only at that step, after Triton has called them ready."""
    model = write_toy(tmp_path, "rag_t5") / "rag_t5"
    with (model / "config.pbtxt").open("a", encoding="utf-8") as config:
        config.write('input [{ name: "describe" data_type: TYPE_BOOL dims: [1] optional: true }]\n')
        config.write('output [{ name: "description" data_type: TYPE_STRING dims: [1] }]\n')
    with (model / "1" / "model.py").open("a", encoding="utf-8") as source:
        source.write("""
    def execute(self, requests):
        return [pb_utils.InferenceResponse([], error=pb_utils.TritonError("Other logits."))]
""")
    hurried = "from rag_pipeline.launcher import probe; probe._PAUSE_SECONDS = 0.01; "
    command = (sys.executable, "-c", hurried + "from rag_pipeline.cli.main import main; main()")
    with serving(tmp_path, command=command) as running:
        assert running.exit_status() == 1
    assert "Ready:" not in running.output and "Other logits." in running.output
