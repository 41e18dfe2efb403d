"""What `make` lacks is said in one sentence, with the remedy."""

import platform
import shutil
import sys

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

from tests.support.commands import run
from tests.support.needs import ROOT
from tests.support.ports import free_port


@pytest.fixture
def checkout(tmp_path):
    for folder in ("scripts", "requirements"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def refusal(checkout, kind="runtime", **env):
    result = run("scripts/setup.sh", kind, command=["sh"], cwd=checkout, env=env)
    assert result.returncode == 2
    [sentence] = [line for line in result.stderr.splitlines() if not line.startswith("Installing")]
    return sentence


def test_no_python(checkout):
    assert "There is no python0; install Python 3.11 or later" in refusal(checkout, PYTHON="python0")


def pretending(checkout, pretence):
    (checkout / "sitecustomize.py").write_text(
        f"import platform, sys, sysconfig\n{pretence}", encoding="utf-8"
    )
    return {"PYTHON": sys.executable, "PYTHONPATH": str(checkout)}


def test_too_old_a_python(checkout):
    assert "install 3.11 or later" in refusal(checkout, **pretending(checkout, "sys.version_info = (3, 10)"))
    assert not (checkout / ".venv").exists()


@pytest.mark.parametrize(
    ("pretence", "remedy"),
    [
        ("sys.version_info = (3, 13, 0)", "install 3.11 or 3.12"),
        ("platform.system = lambda: 'Darwin'", "use x86_64 or aarch64 Linux"),
        ("platform.libc_ver = lambda: ('glibc', '2.31')", "glibc 2.35 or later"),
        ("sysconfig.get_config_vars()['LIBDIR'] = sys.base_prefix = '/nowhere'", "--enable-shared"),
    ],
)
def test_the_tests_need_a_python_and_platform_that_can_run_triton(checkout, pretence, remedy):
    assert remedy in refusal(checkout, "dev", **pretending(checkout, pretence))
    assert not (checkout / ".venv").exists()


@pytest.mark.parametrize(
    ("libc", "opting_out", "is_brought"),
    [
        (("glibc", "2.35"), "", True),
        (("glibc", "2.31"), "", False),
        (("", ""), "", False),
        (("glibc", "2.39"), "1", False),
    ],
)
def test_an_install_brings_the_server_only_where_it_has_a_wheel(monkeypatch, libc, opting_out, is_brought):
    monkeypatch.setattr(platform, "libc_ver", lambda: libc)
    monkeypatch.setenv("RAG_PIPELINE_NO_SERVER", opting_out)
    needs = ProjectMetadata(str(ROOT), PluginManager()).core.dependencies_complex.values()
    markers = {need.name: need.marker for need in needs}
    assert markers["numpy"] is None
    assert ("nvidia-pytriton" in markers) == is_brought
    if is_brought:
        here = {"sys_platform": "linux", "python_version": "3.12", "platform_machine": "aarch64"}
        assert markers["nvidia-pytriton"].evaluate(here)
        for other in ({"python_version": "3.13"}, {"sys_platform": "darwin"}, {"platform_machine": "s390x"}):
            assert not markers["nvidia-pytriton"].evaluate(here | other)


def test_no_network(checkout):
    index = {"PIP_INDEX_URL": f"http://127.0.0.1:{free_port()}", "PIP_EXTRA_INDEX_URL": ""}
    assert "connect to the network" in refusal(checkout, PYTHON=sys.executable, **index)
