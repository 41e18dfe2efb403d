"""From a clone, a wheel and a git URL, in a path with spaces and accents. These install the last commit."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.building import stamps
from tests.support.commands import run
from tests.support.needs import ROOT, python
from tests.support.ports import free_port

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("MAKEFLAGS", "MAKELEVEL", "OUT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_COMPILE", "0")  # byte-compiling would take most of the time
    folder = tmp_path / "Zoë Müller"
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    return folder


def no_network():
    proxy = f"http://127.0.0.1:{free_port()}"
    return dict.fromkeys(["HF_ENDPOINT", "PIP_INDEX_URL", "https_proxy", "HTTPS_PROXY"], proxy)


def has_torch(venv):
    return any(venv.glob("lib/*/site-packages/torch"))


def test_make_run_answers_and_refuses_and_a_second_run_rebuilds_nothing(home):
    clone = home / "clone"
    make = {"command": ["make", "--silent"], "cwd": clone}
    cache = {"HF_HOME": str(home / "hub"), "PYTHON": python("3.11")}
    first = run("run", env=cache, **make)
    assert first.stdout.endswith("\n£45\n\n"), first.stderr
    assert "Quoted from examples/documents/membership.md, line 10" in first.stderr
    assert first.stderr.count("No answer: ") == 1
    assert not has_torch(clone / ".venv")
    assert run("status", "--porcelain", command=["git"], cwd=clone).stdout == ""

    before = stamps(clone / "model_repository" / "rag_t5" / "1" / "bundle")
    second = run("run", "engines", env=cache | no_network(), **make)
    assert second.stdout.startswith("£45\n\n"), second.stderr
    assert "is up to date" in second.stderr
    assert "Installing" not in second.stderr
    assert stamps(clone / "model_repository" / "rag_t5" / "1" / "bundle") == before


@pytest.mark.parametrize(("version", "source"), [("3.11", "wheel"), ("3.12", "git")])
def test_pip_install_and_ask_is_all_it_takes(home, version, source):
    venv = home / "my venv"
    subprocess.run([python(version), "-m", "venv", venv], check=True)
    pip = [venv / "bin" / "python", "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", home, home / "clone"], check=True)
    wanted = next(home.glob("*.whl")) if source == "wheel" else f"git+{(home / 'clone').as_uri()}"
    subprocess.run([*pip, "install", wanted], check=True)
    os.rename(home / "clone", home / "out of reach")
    assert not has_torch(venv)

    (home / "passage é.txt").write_text("The bridge opened in July 2000.", encoding="utf-8")
    cache = {"HF_HOME": str(home / "hub"), "XDG_CACHE_HOME": str(home / "cache")}

    def ask(env):
        arguments = ("ask", "When did the bridge open?", "--context", "passage é.txt")
        result = run(*arguments, command=[venv / "bin" / "rag-pipeline"], cwd=home, env=env)
        assert (result.returncode, result.stdout) == (0, "July 2000\n"), result.stderr
        return result.stderr

    with ThreadPoolExecutor() as pool:
        assert sum("Calibrating" in log for log in pool.map(ask, [cache, cache])) == 1
    assert "Building" not in ask(cache | no_network())
