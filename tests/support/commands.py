"""`rag-pipeline` as a user runs it, and small Python models whose faults a request can set off."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import psutil

COMMAND = Path(sys.executable).with_name("rag-pipeline")
FREE_PORTS = ("--http-port", "0", "--grpc-port", "0", "--metrics-port", "0")
PATIENCE = 120  # seconds; only a failing test waits this long

_TOY_CONFIG = """backend: "python"
max_batch_size: 8
input [{ name: "text_input" data_type: TYPE_STRING dims: [1] }]
output [{ name: "text_output" data_type: TYPE_STRING dims: [1] }]
instance_group [{ kind: KIND_CPU }]
"""
_TOY_MODEL = '''
import os, time
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    """Echoes its input, after "sleep SECONDS" or "compute SECONDS"."""

    def initialize(self, args):
        if "TOY_REFUSAL" in os.environ:
            raise ValueError(os.environ["TOY_REFUSAL"])
        print("toy loading", flush=True)
        time.sleep(float(os.environ.get("TOY_LOAD_SECONDS", 0)))

    def execute(self, requests):
        text = pb_utils.get_input_tensor_by_name(requests[0], "text_input").as_numpy()
        verb, _, seconds = text.item().decode().partition(" ")
        if verb in ("sleep", "compute"):
            print("toy working", flush=True)
            end = time.monotonic() + float(seconds)
            while time.monotonic() < end:
                time.sleep(0.05 if verb == "sleep" else 0.001)
                sum(range(0 if verb == "sleep" else 20_000))
        return [pb_utils.InferenceResponse([pb_utils.Tensor("text_output", text)])]

    def finalize(self):
        print("toy finalized", flush=True)
'''


def write_toy(repository, name="toy"):
    (repository / name / "1").mkdir(parents=True)
    (repository / name / "config.pbtxt").write_text(_TOY_CONFIG, encoding="utf-8")
    (repository / name / "1" / "model.py").write_text(_TOY_MODEL, encoding="utf-8")
    return repository


def call_toy(url, text, name="toy"):
    return httpx.post(f"{url}/v2/models/{name}/generate", json={"text_input": text}, timeout=PATIENCE)


def run(*arguments, env=None, command=(COMMAND,), **options):
    return subprocess.run(
        [*command, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        **options,
    )


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Running:
    """A command in the background, with all that it has printed in `output`."""

    def __init__(self, *arguments, env=None, command=(COMMAND,)):
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env={**os.environ, **(env or {})},
        )
        self.output = ""
        self.family = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.output += line

    def wait_for(self, pattern):
        """The match, once it is printed. Notes the command's descendants at that moment."""
        wait_until(lambda: re.search(pattern, self.output) or not self._reader.is_alive())
        match = re.search(pattern, self.output)
        assert match, self.output
        self.family = psutil.Process(self.process.pid).children(recursive=True)
        return match

    def ready(self):
        addresses = self.wait_for(r"Ready: (\S+), (\S+), metrics at (\S+)")
        self.url, self.grpc_url, self.metrics_url = addresses.groups()
        return self

    def model(self, name):
        living = filter(is_alive, self.family)
        (process,) = (p for p in living if any(f"/{name}/1/model.py" in word for word in p.cmdline()))
        return process

    def exit_status(self):
        """Also asserts that no descendant outlives the command."""
        status = self.process.wait(PATIENCE)
        wait_until(lambda: not any(map(is_alive, self.family)), seconds=20)
        self._reader.join()
        assert "Traceback" not in self.output, self.output
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def serving(repository, *options, **keywords):
    return Running("serve", "--repository", repository, *FREE_PORTS, *options, **keywords)
