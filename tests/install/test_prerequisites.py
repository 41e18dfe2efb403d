"""What `make` lacks is said in one sentence, with the remedy."""

import shutil
import sys

import pytest

from tests.support.commands import run
from tests.support.needs import ROOT
from tests.support.ports import free_port


@pytest.fixture
def checkout(tmp_path):
    for folder in ("scripts", "requirements"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def refusal(checkout, **env):
    result = run("scripts/setup.sh", "runtime", command=["sh"], cwd=checkout, env=env)
    assert result.returncode == 2
    [sentence] = [line for line in result.stderr.splitlines() if not line.startswith("Installing")]
    return sentence


def test_no_python(checkout):
    assert "There is no python0; install Python 3.11 or 3.12" in refusal(checkout, PYTHON="python0")


@pytest.mark.parametrize(
    ("pretence", "remedy"),
    [
        ("sys.version_info = (3, 13, 0)", "install 3.11 or 3.12"),
        ("platform.system = lambda: 'Darwin'", "use x86_64 or aarch64 Linux"),
        ("platform.libc_ver = lambda: ('glibc', '2.31')", "glibc 2.35 or later"),
        ("sysconfig.get_config_vars()['LIBDIR'] = sys.base_prefix = '/nowhere'", "--enable-shared"),
    ],
)
def test_a_python_or_platform_that_cannot_run_triton(checkout, pretence, remedy):
    (checkout / "sitecustomize.py").write_text(
        f"import platform, sys, sysconfig\n{pretence}", encoding="utf-8"
    )
    assert remedy in refusal(checkout, PYTHON=sys.executable, PYTHONPATH=str(checkout))
    assert not (checkout / ".venv").exists()


def test_no_network(checkout):
    index = {"PIP_INDEX_URL": f"http://127.0.0.1:{free_port()}", "PIP_EXTRA_INDEX_URL": ""}
    assert "connect to the network" in refusal(checkout, PYTHON=sys.executable, **index)
