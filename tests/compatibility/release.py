"""Runs the commands of release 0.1.0."""

import sys

from benchmarks.released import unpack
from tests.support.commands import run, serving


class Release:
    def __init__(self, folder):
        self.folder, self.env = folder, {"PYTHONPATH": str(folder)}
        self.command = [sys.executable, unpack(folder)]

    def run(self, *arguments):
        return run(*arguments, env=self.env, command=self.command)

    def serving(self, repository):
        return serving(repository, env=self.env, command=self.command)
