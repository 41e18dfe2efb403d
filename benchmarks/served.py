"""`rag-pipeline serve` in a process of its own, so that a benchmark pays for its relay and its memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil

from rag_generator.errors import PipelineError

_READY = re.compile(rb"Ready: http://\S+:(\d+), grpc://\S+:(\d+),")


class Served:
    """A context manager with `Server`'s addresses. `command` may be another release's."""

    local_host = "127.0.0.1"

    def __init__(
        self,
        repository: Path,
        *,
        threads: int | None = None,
        env: Mapping[str, str] | None = None,
        command: Path | None = None,
    ) -> None:
        program = command or Path(sys.executable).with_name("rag-pipeline")
        self._command = [str(program), "serve", f"--repository={repository}"]
        self._command += [f"--{kind}-port=0" for kind in ("http", "grpc", "metrics")]
        self._command += [f"--threads={threads}"] if threads else []
        self._env = {**os.environ, **(env or {})}

    def __enter__(self) -> Self:
        with tempfile.NamedTemporaryFile() as log:  # a pipe would need a reader, which would share the cores
            start = time.perf_counter()
            self._process = subprocess.Popen(self._command, env=self._env, stderr=log)
            while not (ready := _READY.search(text := Path(log.name).read_bytes())):
                if self._process.poll() is not None:
                    raise PipelineError(f"serve did not start:\n{text.decode(errors='replace')}")
                time.sleep(0.01)
        self.start_seconds = time.perf_counter() - start
        self.ports = {"http": int(ready[1]), "grpc": int(ready[2])}
        self.url = f"http://{self.local_host}:{self.ports['http']}"
        self.grpc_address = f"{self.local_host}:{self.ports['grpc']}"
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    def processes(self) -> list[psutil.Process]:
        """`serve`, then its descendants."""
        serve = psutil.Process(self._process.pid)
        return [serve, *serve.children(recursive=True)]
