"""One running tritonserver, as a context manager."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from rag_generator.errors import BadInputError, PipelineError
from rag_pipeline.launcher import command, limits
from rag_pipeline.launcher.log import failure_reason
from rag_pipeline.launcher.metrics import get
from rag_pipeline.launcher.ports import local_address, port_numbers, reserve_ports
from rag_pipeline.launcher.process import ServerProcess

START_SECONDS = 600
_STALL_SECONDS = 3
_IDLE_SHARE = 0.02  # of a core


class Server:
    """Entering returns once every model is ready. Leaving ends the server at once; see `shutdown.drain`.

    Port 0 picks a free port. `echo` is given each line of the log as it comes. `meanwhile` is called while
    the models load. It is Triton alone: `serve` puts a `Front` in front.
    """

    def __init__(
        self,
        repository: str | Path,
        *,
        tritonserver: str | Path | None = None,
        host: str = "127.0.0.1",
        metrics_host: str | None = None,
        http_port: int = 0,
        grpc_port: int = 0,
        metrics_port: int = 0,
        threads: int | None = None,
        env: Mapping[str, str] | None = None,
        extra_args: Sequence[str] = (),
        open_apis: Collection[str] = (),
        echo: Callable[[str], None] | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        self.repository = Path(repository)
        self.host = host
        self._hosts = {"http": host, "grpc": host, "metrics": metrics_host or host}
        self.ports = {"http": http_port, "grpc": grpc_port, "metrics": metrics_port}
        self.open_apis = open_apis
        self._tritonserver = tritonserver
        self._env = {**(env or {}), **({"RAG_PIPELINE_THREADS": str(threads)} if threads else {})}
        self._extra_args = extra_args
        self._echo = echo
        self._meanwhile = meanwhile

    def __enter__(self) -> Self:
        self._check_repository()
        self.process = ServerProcess()
        try:
            with contextlib.ExitStack() as reservations:
                for host in set(self._hosts.values()):
                    wanted = {kind: port for kind, port in self.ports.items() if self._hosts[kind] == host}
                    self.ports |= port_numbers(reserve_ports(host, wanted, reservations))
                self._start()
                self._meanwhile()
                self._wait_until_ready()
        except BaseException:
            self.process.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    @property
    def local_host(self) -> str:
        return local_address(self.host)

    @property
    def url(self) -> str:
        return f"http://{self.local_host}:{self.ports['http']}"

    @property
    def grpc_address(self) -> str:
        return f"{self.local_host}:{self.ports['grpc']}"

    @property
    def metrics_url(self) -> str:
        return f"http://{local_address(self._hosts['metrics'])}:{self.ports['metrics']}/metrics"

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

    def _start(self) -> None:
        for_plans = command.plan_arguments(self.repository, self._tritonserver)
        start, variables = command.executable(self._tritonserver, self.process.scratch)
        # Through a link, because Triton 2.51 cannot start a model whose path has a space in it.
        link = self.process.scratch / "repository"
        link.symlink_to(self.repository.resolve())
        arguments = [
            f"--model-repository={link}",
            *command.auto_complete_arguments(self.repository, self.open_apis),
            *command.listening_arguments(self._hosts, self.ports),
            *command.api_arguments(self.open_apis),
            *command.TRACE_ARGUMENTS,
            *command.shared_memory_arguments(self.process.region_prefix),
            *limits.server_arguments(),
            *for_plans,
            *command.with_absolute_paths(self._extra_args),
        ]
        defaults = limits.server_variables(command.has_other_python_models(self.repository))
        env = {**defaults, **os.environ, **variables, **self._env}
        # Triton puts the working folder first on each model's sys.path. The embedded one's Python hides that
        # entry. Another's cannot be told to, so it runs in an empty folder.
        (empty := self.process.scratch / "empty").mkdir()
        folder = None if command.is_embedded(self._tritonserver) else empty
        self.process.start([*start, *arguments], env, self._echo, folder)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        next_look, worked, limit = 0.0, -1.0, None
        while self.process.exit_status(wait=0.02) is None and (now := time.monotonic()) < deadline:
            if self._is_ready():
                return
            if now >= next_look:  # for the two ways in which Triton would wait for ever
                next_look, before, worked = now + _STALL_SECONDS, worked, self.process.cpu_seconds()
                is_stalled = abs(worked - before) < _IDLE_SHARE * _STALL_SECONDS
                if "error while loading shared libraries" in self.log_text() or (
                    is_stalled and (limit := limits.limit_reached(self.process.family()))
                ):
                    break
        late = f" within {START_SECONDS} s" if time.monotonic() >= deadline else ""
        self.process.close()
        reason = limit or limits.possible_causes() + failure_reason(self.log_text())
        reason = reason.replace(str(self.process.scratch / "repository"), str(self.repository))
        raise PipelineError(f"tritonserver did not start{late}. {reason}")

    def _is_ready(self) -> bool:
        try:
            get(f"{self.url}/v2/health/ready", timeout=5)
            # Another server, started at the same moment, may be the one that answered.
            listening = {
                connection.laddr[1]
                for process in self.process.family()
                for connection in process.net_connections("tcp")
                if connection.status == psutil.CONN_LISTEN
            }
        except (OSError, psutil.Error):
            return False
        return listening >= set(self.ports.values())
