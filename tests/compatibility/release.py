"""The code of a release, taken from Git's history and run on today's libraries."""

import subprocess
import sys
from pathlib import Path

from tests.support.commands import run, serving

COMMITS = {"0.1.0": "97e0763", "0.2.0": "ab0750e"}
_GIT = ("git", "-C", str(Path(__file__).parents[2]))
# Triton's Python imports from the working folder first, so the server must not start in today's checkout.
_SCRIPT = """#!{python}
import os, sys
from rag_pipeline.cli.main import main
if sys.argv[1] == "serve":
    os.chdir(os.path.dirname(__file__))
main()
"""


def is_in_history(version: str) -> bool:
    command = [*_GIT, "cat-file", "-e", f"{COMMITS[version]}^{{commit}}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def unpack(folder: Path, version: str) -> Path:
    """Returns its `rag-pipeline` command, which needs `folder` as PYTHONPATH."""
    # The release reads its version from the installed distribution, so it gets one of its own.
    metadata = folder / f"triton_rag_pipeline-{version}.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True, exist_ok=True)
    metadata.write_text(f"Metadata-Version: 2.1\nName: triton-rag-pipeline\nVersion: {version}\n", "utf-8")
    archive = subprocess.run([*_GIT, "archive", COMMITS[version]], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # A script, since `python -c` would import today's code from the working folder.
    script = folder / "main.py"
    script.write_text(_SCRIPT.format(python=sys.executable), "utf-8")
    script.chmod(0o755)
    return script


class Release:
    def __init__(self, folder, version):
        self.folder, self.env = folder, {"PYTHONPATH": str(folder)}
        self.command = [sys.executable, unpack(folder, version)]

    def run(self, *arguments):
        return run(*arguments, env=self.env, command=self.command)

    def serving(self, repository):
        return serving(repository, env=self.env, command=self.command)
