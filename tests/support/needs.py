"""Things from outside the project. A test skips where one is absent, but in CI that is a failure."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}; CI must provide it")
    pytest.skip(reason)


def program(name):
    """The path of an outside program, from PATH or from where .ci/run installs it."""
    folders = [ROOT / ".venv" / "bin", ROOT / ".tools" / "bin", os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or absent(f"{name} is not installed")


def python(version):
    """An interpreter such as "3.12", from PATH or from pyenv, whose shims run only the chosen one."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for path in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        if path and subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return str(path)
    return absent(f"Python {version} is not installed")


def own_mounts():
    """The start of a command that may mount what it likes, and changes nothing outside itself."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives a process no mounts of its own")
    return unshare


def data_file(name):
    return DATA / name if (DATA / name).exists() else absent(f"../shared/data/{name} is absent")


def data_rows(name, count=None):
    with data_file(name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines][:count]
