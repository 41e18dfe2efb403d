"""What a server needs in order to start, and the one sentence that says when it is missing."""

import shlex
import socket
import sys
import sysconfig

import pytest

from generator.errors import BadInputError, PipelineError
from rag_pipeline.launcher import Server, embedded
from tests.support.commands import FREE_PORTS, call_toy, run, write_toy


@pytest.fixture
def toy(tmp_path):
    return write_toy(tmp_path / "models")


@pytest.mark.parametrize("kind", ["http", "grpc", "metrics"])
def test_a_busy_port_is_named(toy, kind):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = run("serve", "--repository", toy, *FREE_PORTS, f"--{kind}-port", port)
    assert result.returncode == 1
    assert f"Port {port} on 127.0.0.1 is already in use" in result.stderr
    assert f"--{kind}-port" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"http_port": 70000}, "70000"),
        ({"host": "::1"}, "IPv4"),
        ({"tritonserver": "/nowhere/tritonserver"}, "not a program"),
        ({"open_apis": ["everything"]}, "model-repository"),
    ],
)
def test_a_bad_option_is_named(toy, options, cause):
    with pytest.raises(BadInputError, match=cause), Server(toy, **options):
        pass


def test_a_folder_without_models_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="rag-pipeline build"), Server(tmp_path):
        pass


def test_plans_need_another_server(toy):
    (toy / "rag_t5_encoder").mkdir()
    (toy / "rag_t5_encoder" / "config.pbtxt").write_text('platform: "tensorrt_plan"', encoding="utf-8")
    with pytest.raises(BadInputError, match="--tritonserver"), Server(toy):
        pass


def test_a_models_refusal_is_quoted_without_a_traceback(toy):
    with pytest.raises(PipelineError) as refusal, Server(toy, env={"TOY_REFUSAL": 'Say "please".'}):
        pass
    assert str(refusal.value) == 'tritonserver did not start. toy refused to load: Say "please".'


def test_no_wheel_for_the_platform_is_said_before_anything_is_built(tmp_path):
    hidden = "import sys; sys.modules['pytriton'] = None; from rag_pipeline.cli.main import main; main()"
    result = run("ask", "Why?", command=(sys.executable, "-c", hidden), env={"XDG_CACHE_HOME": str(tmp_path)})
    (line,) = result.stderr.splitlines()
    assert "nvidia-pytriton" in line and "--tritonserver" in line and "--url" in line
    assert result.returncode == 1 and not any(tmp_path.iterdir())


def test_no_shared_libpython_names_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    with pytest.raises(PipelineError, match=r"libpython3\.\d+\.so.*apt install.*--enable-shared"):
        embedded.check_prerequisites()


def test_paths_with_spaces_accents_and_shell_syntax_stay_paths(tmp_path, monkeypatch):
    odd = tmp_path / "Zoë's $HOME (1); x"
    monkeypatch.setenv("TMPDIR", str(odd))
    with Server(write_toy(odd)) as server:
        assert call_toy(server.url, "hello").json()["text_output"] == "hello"
    assert not server.process.scratch.exists()


def test_another_tritonserver_is_run_when_named(toy, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("other")
    command, variables = embedded.prepare(scratch)
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
    wrapper = scratch / "tritonserver"
    wrapper.write_text(f'#!/bin/sh\necho the other one\n{shlex.join(words)} "$@"\n', encoding="utf-8")
    wrapper.chmod(0o755)
    with Server(toy, tritonserver=wrapper) as server:
        assert call_toy(server.url, "hello").json()["text_output"] == "hello"
        assert "the other one" in server.log_text()
