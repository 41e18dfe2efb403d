"""What a server needs in order to start, and the one sentence that says when it is missing."""

import shlex
import socket
import sys
import sysconfig

import pytest

from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.client import Client
from rag_pipeline.launcher import Server, embedded
from tests.support.commands import COMMAND, FREE_PORTS, call_toy, run, serving, wait_until, write_toy
from tests.support.traffic import BRIDGE


@pytest.fixture
def toy(tmp_path):
    return write_toy(tmp_path / "models")


@pytest.mark.parametrize("kind", ["grpc", "openai"])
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


def test_modules_in_the_working_folder_never_replace_ours(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("rag_generator", "extractor", "rag_pipeline", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')", encoding="utf-8")
    with Server(repository) as server, Client(server.url) as client:
        assert client.ask("When did it open?", ["It opened in 1932."]).text_output == "1932"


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


def test_a_model_that_completes_its_own_config_loads(toy):
    """As vLLM's does, whose stock config.pbtxt names only a backend and an instance group."""
    config = 'backend: "python"\ninstance_group [{ count: 1 kind: KIND_MODEL }]\n'
    (toy / "toy" / "config.pbtxt").write_text(config, encoding="utf-8")
    with (toy / "toy" / "1" / "model.py").open("a", encoding="utf-8") as source:
        source.write("""
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "text_input", "data_type": "TYPE_STRING", "dims": [1]})
        config.add_output({"name": "text_output", "data_type": "TYPE_STRING", "dims": [-1]})
        config.set_max_batch_size(0)
        return config
""")
    with serving(toy) as running:
        assert call_toy(running.ready().url, "hello").json()["text_output"] == "hello"


def capped(flag, mebibytes):
    return ("bash", "-c", f'ulimit {flag} {mebibytes << 10} && exec "$@"', "bash", COMMAND)


def test_it_starts_in_2_gib_of_address_space(repository):
    with (
        serving(repository, "--threads=2", command=capped("-v", 2048)) as running,
        Client(running.ready().grpc_url) as client,
    ):
        assert client.ask("When did it open?", BRIDGE).text_output == "July 2000"


@pytest.mark.parametrize(
    ("flag", "mebibytes"),
    [
        ("-v", 700),
        *(pytest.param("-v", size, marks=pytest.mark.acceptance) for size in (300, 500, 900, 1100, 1300)),
        *(pytest.param("-d", size, marks=pytest.mark.acceptance) for size in (200, 600)),
    ],
)
def test_under_a_tighter_cap_it_works_or_names_the_cap(repository, flag, mebibytes):
    with serving(repository, command=capped(flag, mebibytes)) as running:
        wait_until(lambda: "Ready:" in running.output or running.process.poll() is not None)
        if "Ready:" in running.output:
            with Client(running.ready().grpc_url) as client:
                assert client.ask("When did it open?", BRIDGE).text_output == "July 2000"
        else:
            assert running.exit_status() == 1
            assert f"ulimit {flag}" in running.output and f"{mebibytes:,} MiB" in running.output
