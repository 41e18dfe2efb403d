"""A tritonserver's processes, log and scratch files, none of which outlives the launcher."""

import contextlib
import os
import re
import secrets
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from rag_generator.errors import PipelineError
from rag_pipeline.launcher.log import entries_in

SHARED_MEMORY = Path("/dev/shm")
_LOG_LINES_KEPT = 20_000
# Cleans up once its standard input closes, as the kernel makes it do when the launcher dies, even by SIGKILL.
# It is given the scratch folder and the prefix of the shared memory, and reads the server's process group.
_GUARDIAN = """
trap '' INT TERM HUP  # a service manager signals every process at once
group=
while read -r line; do group=$line; done
[ -z "$group" ] || { kill -s KILL -- "-$group"; sleep 0.1; }  # a dying process may still create a region
rm -rf -- "$1" "$2"*
"""


class ServerProcess:
    def __init__(self) -> None:
        self.scratch = _make_scratch()
        self.region_prefix = f"rag_pipeline_{secrets.token_hex(6)}_"
        self._log: deque[str] = deque(maxlen=_LOG_LINES_KEPT)
        self._process: subprocess.Popen[bytes] | None = None
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "guardian", self.scratch, SHARED_MEMORY / self.region_prefix],
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        echo: Callable[[str], None] | None,
        folder: Path | None = None,
    ) -> None:
        try:
            # Its own session: Ctrl-C must reach the launcher alone, which then stops the server in order.
            self._process = subprocess.Popen(
                command,
                env=env,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise PipelineError(f"Cannot run {command[0]}: {error.strerror}. Check that file.") from None
        self._tell_guardian(str(self._process.pid))
        self._reader = threading.Thread(target=self._read_log, args=(echo,), daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def exit_status(self, wait: float = 0) -> int | None:
        """None while the server runs, after waiting up to `wait` seconds. A signal's number is negated."""
        assert self._process is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(wait)
        return self._process.returncode

    def log_text(self) -> str:
        return "".join(self._log.copy())

    def family(self) -> list[psutil.Process]:
        """The server, then its descendants."""
        try:
            server = psutil.Process(self.pid)
            return [server, *server.children(recursive=True)]
        except psutil.Error:
            return []

    def models(self) -> dict[psutil.Process, str]:
        """Each living Python model instance's process, with the model's name."""
        found = {}
        for process in self.family()[1:]:
            with contextlib.suppress(psutil.Error):
                words = process.cmdline()  # the stub, then <repository>/<model>/<version>/model.py
                if len(words) > 2 and words[0].endswith("triton_python_backend_stub"):
                    found[process] = Path(words[1]).parent.parent.name
        return found

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def terminate(self) -> None:
        assert self._process is not None
        self._process.terminate()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        """End every process now, and remove the scratch folder and the shared memory."""
        assert self._guardian.stdin is not None
        if self._guardian.stdin.closed:
            return
        if self._process is not None:
            self.kill()
            self._process.wait()
            self._reader.join(timeout=5)  # ends once the last process has let go of the log
            self._tell_guardian("")
        with contextlib.suppress(BrokenPipeError):
            self._guardian.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # a fork of this process may hold the pipe
            self._guardian.wait(timeout=10)

    def _tell_guardian(self, group: str) -> None:
        assert self._guardian.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._guardian.stdin.fileno(), f"{group}\n".encode())

    def _read_log(self, echo: Callable[[str], None] | None) -> None:
        assert self._process is not None and self._process.stdout is not None
        with self._process.stdout as lines:
            for line in (entry for raw in lines for entry in entries_in(raw.decode("utf-8", "replace"))):
                self._log.append(line)
                if echo is not None:
                    with contextlib.suppress(OSError, ValueError):  # an unread log would block the server
                        echo(line)


def _make_scratch() -> Path:
    """A private folder whose path is safe unquoted, since Triton 2.51 hands paths to a shell as they are."""
    for parent in (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", str(SHARED_MEMORY)):
        if re.fullmatch(r"/[\w./-]*", parent, re.ASCII):
            with contextlib.suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="rag-pipeline-", dir=parent))
    raise PipelineError(
        "No temporary folder is writable; set TMPDIR to one whose path has only letters, digits and ./_-."
    )
