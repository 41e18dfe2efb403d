"""Finds in tritonserver's log what a person needs to read."""

import contextlib
import json
import re

_HEADER = re.compile(r"([IWE])\d{4} [\d:.]+ \d+ (\S+):\d+\] ")
_QUOTED_ENTRY = re.compile(_HEADER.pattern + r'"(?:[^"\\]|\\.)*+"(?=.)')
_NO_GPU = re.compile(r"CUDA driver|CudaDriverHelper|pinned system memory|GPU metrics|DCGM|number of GPUs")
_STACK_FRAME = re.compile(r" ?\d+# ")
_REFUSAL = re.compile(
    r"failed to load '([^']+)' version \d+: (?:\w[\w ]*: )?(?:\w+(?:Error|Exception): )?(.*)", re.DOTALL
)


def entries_in(line: str) -> list[str]:
    """Triton writes a message and its line end apart, so a model's own line can land between the two."""
    first = _QUOTED_ENTRY.match(line)
    return [f"{first[0]}\n", line[first.end() :]] if first else [line]


def is_noise(line: str) -> bool:
    """Triton's tables and progress, and its complaints about a machine with no GPU."""
    header = _HEADER.match(line)
    if header is None:
        return line.startswith(("+-", "|", "Error: Failed to initialize NVML")) or not line.strip()
    return not header[2].endswith(".py") and (header[1] == "I" or bool(_NO_GPU.search(line)))


def warnings_in(log: str) -> list[str]:
    """The warnings that the pipeline's own models logged, as JSON lines."""
    return [line for line in log.splitlines() if line.startswith("{") and '"level": "warning"' in line]


def failure_reason(log: str) -> str:
    """Why the server did not start: the models' own refusals where there are any."""
    lines = log.splitlines()
    errors = [_message(line) for line in lines if line.startswith("E") and _HEADER.match(line)]
    refusals = [
        f"{match[1]} refused to load: {match[2].split(chr(10) * 2 + 'At:')[0].strip()}"
        for match in map(_REFUSAL.match, errors)
        if match
    ]
    others = [_message(line) for line in lines if not (is_noise(line) or _STACK_FRAME.match(line))]
    return "\n".join(dict.fromkeys(refusals or others[-6:])) or "It logged no reason."


def _message(line: str) -> str:
    message = _HEADER.sub("", line, count=1)
    if len(message) > 1 and message[0] == message[-1] == '"':  # Triton quotes each message as JSON
        with contextlib.suppress(ValueError):
            return str(json.loads(message))
    return message
