"""The code of release 0.1.0, taken from Git's history and run on today's libraries."""

import subprocess
import sys
from pathlib import Path

from tests.support.commands import run, serving
from tests.support.needs import ROOT

COMMIT = "97e0763"
VERSION = "0.1.0"


def is_in_history():
    return run("-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}", command=["git"]).returncode == 0


class Release:
    def __init__(self, folder):
        self.folder = Path(folder)
        # The release reads its version from the installed distribution, so it gets one of its own.
        metadata = self.folder / f"triton_rag_pipeline-{VERSION}.dist-info" / "METADATA"
        metadata.parent.mkdir(parents=True)
        metadata.write_text(
            f"Metadata-Version: 2.1\nName: triton-rag-pipeline\nVersion: {VERSION}\n", "utf-8"
        )
        archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", self.folder], input=archive.stdout, check=True)
        self.env = {"PYTHONPATH": str(self.folder)}
        # A script, since `python -c` would import today's code from the working folder.
        script = self.folder / "main.py"
        script.write_text("from rag_pipeline.cli.main import main\nmain()\n", encoding="utf-8")
        self.command = [sys.executable, script]

    def run(self, *arguments):
        return run(*arguments, env=self.env, command=self.command)

    def serving(self, repository):
        return serving(repository, env=self.env, command=self.command)
