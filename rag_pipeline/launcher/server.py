"""One running tritonserver, as a context manager."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

import httpx
import psutil

from generator.bundle.loading import BUNDLE_PATH
from generator.engines.tensorrt import server as plan_server
from generator.errors import BadInputError, PipelineError
from rag_pipeline.launcher import command
from rag_pipeline.launcher.log import failure_reason
from rag_pipeline.launcher.metrics import local_http
from rag_pipeline.launcher.ports import reserve_ports
from rag_pipeline.launcher.process import ServerProcess

START_SECONDS = 600


class Server:
    """Entering returns once every model is ready. Leaving ends the server at once; see `shutdown.drain`.

    Port 0 picks a free port. `echo` is given each line of the log as it comes.
    """

    def __init__(
        self,
        repository: str | Path,
        *,
        tritonserver: str | Path | None = None,
        host: str = "127.0.0.1",
        http_port: int = 0,
        grpc_port: int = 0,
        metrics_port: int = 0,
        threads: int | None = None,
        env: Mapping[str, str] | None = None,
        extra_args: Sequence[str] = (),
        open_apis: Collection[str] = (),
        echo: Callable[[str], None] | None = None,
    ) -> None:
        self.repository = Path(repository)
        self.host = host
        self.ports = {"http": http_port, "grpc": grpc_port, "metrics": metrics_port}
        self.open_apis = open_apis
        self._tritonserver = tritonserver
        self._env = {**(env or {}), **({"RAG_PIPELINE_THREADS": str(threads)} if threads else {})}
        self._extra_args = extra_args
        self._echo = echo

    def __enter__(self) -> Self:
        self._check_repository()
        self.process = ServerProcess()
        try:
            with contextlib.ExitStack() as reservations:
                self.ports = reserve_ports(self.host, self.ports, reservations)
                self._start()
                self._wait_until_ready()
        except BaseException:
            self.process.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    @property
    def local_host(self) -> str:
        """Where this machine reaches the server."""
        return "127.0.0.1" if self.host == "0.0.0.0" else self.host

    @property
    def url(self) -> str:
        return f"http://{self.local_host}:{self.ports['http']}"

    @property
    def grpc_address(self) -> str:
        return f"{self.local_host}:{self.ports['grpc']}"

    @property
    def metrics_url(self) -> str:
        return f"http://{self.local_host}:{self.ports['metrics']}/metrics"

    @property
    def pid(self) -> int:
        return self.process.pid

    def log_text(self) -> str:
        return self.process.log_text()

    def model_pid(self, name: str) -> int:
        """The process of a Python model's first instance."""
        for process, model in self.process.models().items():
            if model == name:
                return process.pid
        raise PipelineError(f"No process runs the model {name}.")

    def _check_repository(self) -> None:
        try:
            has_models = any(self.repository.glob("*/config.pbtxt"))
        except OSError:
            has_models = False
        if not has_models:
            raise BadInputError(
                f"{self.repository} is not a readable repository: no folder in it holds a config.pbtxt. "
                "Write one with `rag-pipeline build --out DIR`."
            )
        if command.is_embedded(self._tritonserver) and plan_server.needs_tensorrt_backend(self.repository):
            raise BadInputError(
                f"{self.repository} holds TensorRT plans, which the embedded server cannot run; "
                "name one that can with --tritonserver PATH."
            )

    def _start(self) -> None:
        start, variables = command.executable(self._tritonserver, self.process.scratch)
        # Through a link, because Triton 2.51 cannot start a model whose path has a space in it.
        link = self.process.scratch / "repository"
        link.symlink_to(self.repository.resolve())
        arguments = [
            f"--model-repository={link}",
            "--disable-auto-complete-config",
            *command.listening_arguments(self.host, self.ports),
            *command.api_arguments(self.open_apis),
            *command.shared_memory_arguments(self.process.region_prefix),
            *plan_server.server_arguments(self.repository / BUNDLE_PATH),
            *self._extra_args,
        ]
        self.process.start([*start, *arguments], {**os.environ, **variables, **self._env}, self._echo)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        with local_http(timeout=5) as http:
            while self.process.exit_status(wait=0.1) is None and time.monotonic() < deadline:
                if self._is_ready(http):
                    return
                if "error while loading shared libraries" in self.log_text():
                    break  # Triton would wait for that model for ever
        late = f" within {START_SECONDS} s" if time.monotonic() >= deadline else ""
        self.process.close()
        reason = failure_reason(self.log_text())
        reason = reason.replace(str(self.process.scratch / "repository"), str(self.repository))
        raise PipelineError(f"tritonserver did not start{late}. {reason}")

    def _is_ready(self, http: httpx.Client) -> bool:
        try:
            if not http.get(f"{self.url}/v2/health/ready").is_success:
                return False
            # Another server, started at the same moment, may be the one that answered.
            listening = {
                connection.laddr[1]
                for process in self.process.family()
                for connection in process.net_connections("tcp")
                if connection.status == psutil.CONN_LISTEN
            }
        except (httpx.HTTPError, psutil.Error):
            return False
        return listening >= set(self.ports.values())
