"""The gate's commands as users run them, and a real nginx on loopback to put in their way."""

import contextlib
import io
import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import httpx
import pytest

from rag_pipeline.cli.main import main
from tests.support.commands import COMMAND, wait_until
from tests.support.needs import program
from tests.support.ports import free_port, is_listening

ENVIRONMENT = os.environ | {"PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
SMALL = ("--sample", "2")  # of compare: every mode, but few questions in each


def run(*arguments):
    """The command, in this process: importing it again would take longer than most of these runs."""
    arguments = ["rag-pipeline", *map(str, arguments)]
    with (
        mock.patch("sys.argv", arguments),
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        mock.patch("signal.signal"),  # a command's handlers would outlive it here
        pytest.raises(SystemExit) as ending,
    ):
        main()
    stdout.seek(0)
    return subprocess.CompletedProcess(arguments, ending.value.code, stdout.read(), stderr.getvalue())


def report_of(*arguments):
    """The JSON of `check` or `compare`, which must hold the command's exit status."""
    result = run(*arguments, "--json")
    assert result.stdout.startswith("{"), result.stderr
    report = json.loads(result.stdout)
    assert report["exit_status"] == result.returncode
    return report


def index_into(repository, documents):
    """Makes `documents`, a text for each file's name, the repository's index. Returns its id."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in documents.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        result = run("index", folder, "--repository", repository)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def metrics_of(server):
    """Each series as Triton writes it, labels included, and its value."""
    lines = httpx.get(server.metrics_url, trust_env=False).text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


@contextlib.contextmanager
def nginx(folder, port):
    """Runs `folder`/nginx.conf, which listens on `port`. One process, so that it may read a test's folder."""
    options = ["-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;"]
    with subprocess.Popen([program("nginx"), *options]) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, "nginx did not start"
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def gateway(folder, directives, listen=""):
    """nginx with these directives in its one server block. Yields the port."""
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    server = f"server {{ listen 127.0.0.1:{port} {listen}; {directives} }}"
    config = f"pid nginx.pid; events {{}} http {{ access_log off; {temporary} {server} }}"
    (folder / "nginx.conf").write_text(config, encoding="utf-8")
    with nginx(folder, port):
        yield port
