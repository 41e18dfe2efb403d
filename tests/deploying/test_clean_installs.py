"""The documented installs, run in environments that hold nothing of ours."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from rag_pipeline.launcher.embedded import find_tritonserver
from tests.support.commands import Running, call_toy, run, serving, wait_until, write_toy
from tests.support.needs import ROOT
from tests.support.telemetry import turn_telemetry_off
from tests.support.tiny_models import write_tiny_t5

pytestmark = pytest.mark.acceptance

PIP_VARIABLES = os.environ | {"PIP_COMPILE": "0"}  # byte-compiling would take most of the time
REQUEST = {
    "text_input": "When did it open?",
    "context": ["The bridge opened in July 2000, after five years."],
}


@pytest.fixture
def checkout(tmp_path):
    """What .dockerignore lets into an image's build."""
    folder, rules = tmp_path / "source", (ROOT / ".dockerignore").read_text(encoding="utf-8")
    # After the rules that let folders in come those that take parts of them out again.
    excluded = re.findall(r"(?m)^[^!#\n].*", rules[rules.rindex("\n!") :])
    patterns = [
        re.compile(re.escape(rule).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")) for rule in excluded
    ]

    def left_out(parent, names):
        at = Path(parent).relative_to(ROOT)
        return [name for name in names if any(rule.fullmatch(f"{at}/{name}") for rule in patterns)]

    for name in re.findall(r"(?m)^!(.+)", rules):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=left_out)
        else:
            shutil.copy(ROOT / name, folder / name)
    return folder


def installed(venv):
    return {path.name.split("-")[0].lower() for path in venv.glob("lib/*/site-packages/*.dist-info")}


def assert_answers(url):
    reply = httpx.post(f"{url}/v2/models/rag_pipeline/generate", json=REQUEST, timeout=120)
    assert (reply.status_code, reply.json()["text_output"]) == (200, "July 2000")


def test_the_cpu_images_steps_give_a_server_that_passes_its_health_check(checkout, repository, tmp_path):
    venv, base_path = tmp_path / "venv", f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin"
    steps = (ROOT / "docker" / "Dockerfile.cpu").read_text(encoding="utf-8")
    step = re.search(r"(?m)^RUN (sh .+)", steps)[1].replace("/opt/venv", str(venv))
    subprocess.run(step, shell=True, cwd=checkout, env=PIP_VARIABLES | {"PATH": base_path}, check=True)
    shutil.rmtree(checkout)  # the image keeps only the environment
    assert not installed(venv) & {"torch", "pip", "pytest"}

    program = {"command": [venv / "bin" / "rag-pipeline"], "env": {"PATH": f"{venv / 'bin'}:{base_path}"}}
    with serving(repository, **program) as server:
        assert_answers(server.ready().url)
        health = re.search(r"HEALTHCHECK [^[]+(\[.*\])", steps)[1]
        health = json.loads(health.replace("http://127.0.0.1:8000", server.url))
        assert subprocess.run(health, env=program["env"]).returncode == 0
        server.process.terminate()
        assert server.exit_status() == 0
        assert subprocess.run(health, env=program["env"], capture_output=True).returncode == 1
    size = sum(path.stat().st_size for path in venv.rglob("*") if path.is_file())
    print(f"\nThe CPU image's environment: {size / 1e6:.0f} MB, before byte code")


def stock_tritonserver(folder, venv, models):
    """The wheel's binary, laid out as in NVIDIA's container, and started with none of our code."""
    root, python = find_tritonserver().parents[1], sysconfig.get_python_version()
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    for file in [
        *(root / "backends" / "python").iterdir(),
        *(root / "python_backend_stubs" / python).iterdir(),
    ]:
        (backend / file.name).symlink_to(file)
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        http, metrics = (listener.getsockname()[1] for listener in listeners)
    arguments = [
        *(f"--model-repository={models}", f"--backend-directory={backend.parent}", "--allow-grpc=false"),
        *("--http-address=127.0.0.1", f"--http-port={http}", f"--metrics-port={metrics}"),
    ]
    variables = {
        "PATH": f"{venv / 'bin'}:/usr/bin:/bin",
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
    }
    return Running(
        *arguments, command=[root / "bin" / "tritonserver"], env=variables
    ), f"http://127.0.0.1:{http}"


def test_one_step_makes_a_stock_tritonserver_load_it_beside_other_models(checkout, repository, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", "numpy<2"], check=True)  # as NVIDIA's has
    models = write_toy(shutil.copytree(repository, tmp_path / "models"))
    step = re.search(r"(?m)^pip install -r .+", (ROOT / "docs" / "deploying.md").read_text(encoding="utf-8"))[
        0
    ]

    server, _ = stock_tritonserver(tmp_path / "before", venv, models)
    with server:
        assert server.process.wait(120) != 0
        wait_until(lambda: step in server.output, seconds=20)

    variables = PIP_VARIABLES | {"PATH": f"{venv / 'bin'}:/usr/bin:/bin"}
    subprocess.run(step, shell=True, cwd=checkout, env=variables, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(checkout)
    assert not installed(venv) & {"nvidia_pytriton", "tritonclient", "transformers", "torch", "onnx"}

    server, url = stock_tritonserver(tmp_path / "after", venv, models)
    with server:
        server.wait_for("Started HTTPService")
        assert_answers(url)
        assert call_toy(url, "hello").json()["text_output"] == "hello"
        assert run("check", url, "--quick").returncode == 0
        stream = httpx.post(f"{url}/v2/models/rag_pipeline_stream/generate_stream", json=REQUEST, timeout=120)
        assert '"status":"ok"' in stream.text
        server.process.terminate()
        server.process.wait(120)
    print(f"\nThe step installs {len(installed(venv) - {'pip', 'setuptools'})} packages")


def test_the_lowest_versions_that_we_allow_build_serve_and_answer(checkout, tmp_path):
    venv, uv = tmp_path / "venv", Path(sys.executable).with_name("uv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", venv, "--resolution", "lowest-direct"]
    subprocess.run([*install, f"{checkout}[parquet,langchain,haystack]"], check=True)
    turn_telemetry_off()
    program, python = {"command": [venv / "bin" / "rag-pipeline"]}, {"command": [venv / "bin" / "python"]}
    out, questions = tmp_path / "models", ROOT / "examples" / "questions.jsonl"

    def succeeds(*arguments, **how):
        result = run(*arguments, **(how or program))
        assert result.returncode == 0, result.stderr
        return result.stdout

    write_tiny_t5(tiny := tmp_path / "tiny", dtype="bfloat16")
    succeeds("build", "--model", tiny, "--contract", "direct", "--precision", "fp32", "--out", out)
    succeeds("build", "--out", out)
    succeeds("push", out, (tmp_path / "store").as_uri())
    with serving(out, "--openai-port", "0", **program) as server:
        assert_answers(server.ready().url)
        reply = httpx.post(
            server.wait_for(r"routes: (\S+)")[1] + "/completions",
            json={"model": "rag_pipeline", "prompt": REQUEST["text_input"], "documents": REQUEST["context"]},
        )
        assert reply.json()["choices"][0]["text"] == "July 2000"
        succeeds("check", server.grpc_url)
        succeeds("eval", questions, "--url", server.url, "--html", tmp_path / "page.html")
        for framework in ("langchain", "haystack"):
            assert "July 2000" in succeeds(ROOT / "examples" / f"with_{framework}.py", server.url, **python)
        busy = run("serve", "--repository", out, "--http-port", httpx.URL(server.url).port, **program)
        assert f"(pid {server.process.pid})" in busy.stderr
        server.process.terminate()
        assert server.exit_status() == 0
