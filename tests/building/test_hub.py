"""Downloads, through the real client library, from a small hub on loopback."""

import dataclasses
import os
import pty
import re
import shutil
import subprocess
import termios
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from build_engines.checkpoint.source import DEFAULT_MODEL, PINNED_REVISIONS
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.hashing import hash_file
from tests.support import rollouts
from tests.support.building import arguments, as_fp32, start
from tests.support.commands import COMMAND, run
from tests.support.tiny_models import write_tiny_t5

OLD, NEW = "a" * 40, "b" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Resolver)
        self.folder, self.main, self.downloaded = folder, OLD, set()
        self.refusal = None  # a status, and the X-Error-Code that the real hub sends with it
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(folder / "home"),
            "HF_HUB_CACHE": str(folder / "home" / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_PROGRESS_BARS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Resolver(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = self.path.removeprefix("/team/tiny/resolve/").partition("/")
        commit = self.server.main if revision == "main" else revision
        self.file = self.server.folder / commit / name
        if self.server.refusal:
            status, code = self.server.refusal
            headers = {"X-Error-Code": code} if code else {}
        elif not self.file.parent.is_dir():
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif not self.file.is_file():
            status, headers = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        else:
            status, headers = 200, {"X-Repo-Commit": commit, "ETag": f'"{hash_file(self.file)}"'}
        self.send_response(status)
        for header, value in headers.items():
            self.send_header(header, value)
        self.send_header("Content-Length", str(self.file.stat().st_size if status == 200 else 0))
        self.end_headers()
        return status == 200

    def do_GET(self):
        if self.do_HEAD():
            self.server.downloaded.add(self.file.name)
            self.wfile.write(self.file.read_bytes())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    for seed, commit in enumerate((OLD, NEW)):
        folder = write_tiny_t5(tmp_path / commit, seed=seed, shards=2)
        for name in ("pytorch_model.bin", "modeling_t5.py", "tf_model.h5"):
            (folder / name).write_text("not to be fetched", encoding="utf-8")
    running = Hub(tmp_path)
    yield running
    running.stop()


@pytest.fixture
def run_here(hub, monkeypatch):
    """The command in this process, whose library has read its variables already."""
    path = constants.HUGGINGFACE_CO_URL_TEMPLATE.removeprefix(constants.ENDPOINT)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.env["HF_ENDPOINT"] + path)
    monkeypatch.setattr(constants, "ENDPOINT", hub.env["HF_ENDPOINT"])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", hub.env["HF_HUB_CACHE"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return rollouts.run


@pytest.fixture
def options(first, tmp_path):
    return as_fp32(first, model="team/tiny", out=tmp_path / "cache" / "out")


def test_two_first_runs_fetch_only_what_they_need_and_a_third_needs_no_network(hub, options):
    builds = [start(*arguments(options), env=hub.env) for _ in range(2)]
    outputs = [process.communicate() for process in builds]
    assert [process.returncode for process in builds] == [0, 0], outputs
    source = (manifest := read_manifest(options.out / BUNDLE_PATH)).source
    assert [stdout for stdout, _ in outputs] == [manifest.bundle_id + "\n"] * 2
    assert sum("is up to date" in stderr for _, stderr in outputs) == 1
    assert (source.model, source.revision) == ("team/tiny", OLD)
    size = sum(path.stat().st_size for path in (hub.folder / OLD).glob("*.safetensors"))
    assert any(stderr.startswith(f"Downloading {size / 1000:.1f} kB into") for _, stderr in outputs)
    assert source.weight_files == {
        path.name: hash_file(path) for path in (hub.folder / OLD).glob("*.safetensors")
    }
    assert hub.downloaded == {
        "config.json",
        "tokenizer.json",
        "model.safetensors.index.json",
        *source.weight_files,
    }

    hub.stop()
    offline = run(*arguments(options), env=hub.env)
    assert (offline.stdout, offline.stderr) == (manifest.bundle_id + "\n", f"{options.out} is up to date.\n")


def test_a_terminal_shows_the_progress_of_a_download(hub, options):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    process = subprocess.Popen([COMMAND, *arguments(options)], stderr=terminal, env=os.environ | hub.env)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:  # EIO, once the build has ended
        while more := reader.read(4096):
            shown += more
    assert process.wait() == 0
    assert re.search(rb"(?s)Downloading [\d.]+ kB.*model-00001-of-00002.safetensors: +\d+%", shown)
    assert re.search(rb"golden results\.\.\.\r +\r+Wrote ", shown)  # a bar clears its line


def test_a_pinned_revision_holds_when_main_has_moved(hub, run_here, options):
    hub.main = NEW
    for revision, commit in ((OLD, OLD), (None, NEW)):
        assert run_here(*arguments(dataclasses.replace(options, revision=revision))).returncode == 0
        assert read_manifest(options.out / BUNDLE_PATH).source.revision == commit


def test_pickles_are_refused_without_being_fetched(hub, run_here, options):
    (hub.folder / OLD / "model.safetensors.index.json").unlink()
    result = run_here(*arguments(options))
    assert result.returncode == 2 and "only pickled weights" in result.stderr
    assert hub.downloaded == {"config.json"}


def test_an_unknown_revision_is_bad_input(hub, run_here, options):
    result = run_here(*arguments(options), "--revision", "v9")
    assert result.returncode == 2 and "at the revision v9" in result.stderr


def test_no_network_is_one_sentence_with_the_remedy(hub, run_here, tmp_path):
    hub.stop()
    result = run_here("build", "--out", tmp_path / "out")
    assert (result.returncode, result.stdout) == (3, "")
    assert result.stderr.count("\n") == 1 and ". " not in result.stderr
    assert "connect to the network, or give --model a folder" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [((403, "GatedRepo"), "is gated;"), ((401, "GatedRepo"), "is gated;"), ((403, None), "HTTP 403")],
)
def test_a_gated_model_says_to_request_access(refusal, cause, hub, run_here, options):
    hub.refusal = refusal
    result = run_here(*arguments(options))
    assert result.returncode == 2 and cause in result.stderr and "HF_TOKEN" in result.stderr
    assert f"request access at {hub.env['HF_ENDPOINT']}/team/tiny" in result.stderr


@pytest.mark.acceptance
def test_a_cached_checkpoint_with_only_a_sentencepiece_model_builds_offline(hub, options):
    folder = write_tiny_t5(hub.folder / OLD, shards=2, vocab_size=32128, d_model=8)
    (folder / "tokenizer.json").unlink()
    shutil.copy(
        hf_hub_download(DEFAULT_MODEL, "spiece.model", revision=PINNED_REVISIONS[DEFAULT_MODEL]), folder
    )
    online = run(*arguments(options), env=hub.env)
    assert online.returncode == 0, online.stderr
    hub.stop()
    offline = run(*arguments(options), "--force", env=hub.env)
    assert offline.stdout == online.stdout and "could not be asked" not in offline.stderr, offline.stderr

    # The cache of release 0.1.0, or one that was copied, does not say which files the model lacks.
    shutil.rmtree(hub.folder / "home/hub/models--team--tiny/.no_exist")
    offline = run(*arguments(options), "--force", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert offline.stdout == online.stdout, offline.stderr
    assert "could not be asked whether team/tiny has tokenizer.json, " in offline.stderr
    assert "generation_config.json, so this build goes by its cached files" in offline.stderr
