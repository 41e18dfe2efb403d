"""What a server needs in order to start, and the one sentence that says when it is missing."""

import shlex
import socket
import sys
import sysconfig
from pathlib import Path
from unittest import mock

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


def test_serve_says_what_it_needs_before_anything_is_built(tmp_path):
    hidden = "import psutil, sys; sys.modules.update(pytriton=None, resource=None); "  # as on Windows
    command = (sys.executable, "-c", hidden + "from rag_pipeline.cli.main import main; main()")
    result = run("serve", command=command, env={"XDG_CACHE_HOME": str(tmp_path)})
    (line,) = result.stderr.splitlines()
    assert "nvidia-pytriton" in line and "--tritonserver" in line
    assert result.returncode == 1 and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("_PYTHON", "3.14", "Python 3.14"),
        ("metadata.version", lambda _: "2.4.0", "NumPy 2.4.0"),
        ("platform.libc_ver", lambda: ("glibc", "2.31"), "Linux glibc 2.31"),
        ("platform.libc_ver", lambda: ("musl", "1.2.5"), "Linux musl 1.2.5"),
    ],
)
def test_each_need_of_the_embedded_server_is_named(monkeypatch, name, value, found):
    monkeypatch.setattr(f"{embedded.__name__}.{name}", value)
    with pytest.raises(
        PipelineError, match=rf"needs Python 3.11 or 3.12 .* this is {found}\. .*--tritonserver"
    ):
        embedded.check_prerequisites()


def test_no_shared_libpython_names_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    with pytest.raises(PipelineError, match=r"libpython3\.\d+\.so.*apt install.*--enable-shared"):
        embedded.check_prerequisites()


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    """It holds a user's own modules, with the names of ours and of a library."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    for name in ("rag_generator", "extractor", "rag_pipeline", "numpy"):
        (folder / f"{name}.py").write_text("raise SystemExit('a file of the user')", encoding="utf-8")
    return folder


def importing_ours(repository):
    with (write_toy(repository) / "toy" / "1" / "model.py").open("a", encoding="utf-8") as source:
        source.write("\nimport extractor, numpy, rag_generator, rag_pipeline\n")
    return repository


def test_odd_paths_stay_paths_and_the_working_folder_is_not_imported(working_folder, tmp_path, monkeypatch):
    odd = tmp_path / "Zoë's $HOME (1); x"
    monkeypatch.setenv("TMPDIR", str(odd))
    with Server(importing_ours(odd)) as server:
        assert call_toy(server.url, "hello").json()["text_output"] == "hello"
    assert not server.process.scratch.exists()


def test_another_tritonserver_is_run_and_imports_nothing_from_the_working_folder(working_folder, tmp_path):
    (scratch := tmp_path / "other").mkdir()
    with mock.patch.object(embedded, "_HIDE_WORKING_FOLDER", ""):  # which a stock server's Python lacks
        command, variables = embedded.prepare(scratch)
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
    wrapper = working_folder / "tritonserver"
    wrapper.write_text(f'#!/bin/sh\necho the other one\n{shlex.join(words)} "$@"\n', encoding="utf-8")
    wrapper.chmod(0o755)
    models = importing_ours(Path("models"))
    with Server(models, tritonserver="./tritonserver", extra_args=["--log-file=triton.log"]) as server:
        assert call_toy(server.url, "hello").json()["text_output"] == "hello"
        assert "the other one" in server.log_text()
    assert (working_folder / "triton.log").stat().st_size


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
    with Server(toy) as server:
        assert call_toy(server.url, "hello").json()["text_output"] == "hello"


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
        *(
            pytest.param("-v", size, marks=pytest.mark.acceptance)
            for size in (300, 500, 700, 900, 1100, 1300)
        ),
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
