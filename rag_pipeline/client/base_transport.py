"""What HTTP and gRPC share: the address, the meaning of a refusal, the deadline and the retries."""

import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import SplitResult

from numpy.typing import NDArray

from generator.errors import SERVER_FAULT, BadInputError, EngineError, PipelineError, UnavailableError

Tensors = Mapping[str, NDArray[Any]]  # BYTES tensors are object arrays of bytes
T = TypeVar("T")


class ServerFullError(UnavailableError):
    """The server turned the request away, and said that it may be sent again."""


class UnreachableError(UnavailableError):
    """No connection was made, so the request was never sent."""


class DeadlineError(UnavailableError):
    """The server took the request, and did not answer in time."""


class DeadModelError(UnavailableError):
    """Triton found that a model's process no longer answers."""

    def __init__(self, url: str, model: str) -> None:
        super().__init__(f"The process of the model {model} at {url} is dead or hung; restart the server.")
        self.model = model


class Transport(ABC):
    """Calls any model of one server. Safe to share between threads."""

    def __init__(self, address: SplitResult, timeout: float, retries: int) -> None:
        # For messages: without the user and password that a URL may hold.
        self.url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
        self.timeout = timeout
        self._retries = retries
        # No proxy can reach this machine's loopback, whatever the environment says.
        self._is_loopback = bool(re.fullmatch(r"localhost|::1|127\.[\d.]+", address.hostname or ""))

    def infer(
        self,
        model: str,
        inputs: Tensors,
        outputs: Sequence[str] | None = None,
        *,
        timeout: float | None = None,
        request_id: str = "",
    ) -> Tensors:
        """The `outputs` by name, or all of them. `timeout` covers every try together."""
        return self._retrying(lambda left: self._infer(model, inputs, outputs, left, request_id), timeout)

    def stream(self, model: str, inputs: Tensors, *, request_id: str = "") -> Iterator[Tensors]:
        """The responses to a one-row request. It is never sent again once one has come."""

        def begin(seconds: float) -> tuple[Tensors | None, Iterator[Tensors]]:
            responses = self._stream(model, inputs, seconds, request_id)
            return next(responses, None), responses

        first, rest = self._retrying(begin, None)
        if first is not None:
            yield first
            yield from rest

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _infer(
        self, model: str, inputs: Tensors, outputs: Sequence[str] | None, seconds: float, request_id: str
    ) -> Tensors: ...

    @abstractmethod
    def _stream(self, model: str, inputs: Tensors, seconds: float, request_id: str) -> Iterator[Tensors]: ...

    def _retrying(self, call: Callable[[float], T], timeout: float | None) -> T:
        # Only requests that no model is working on. One that timed out still costs the server its work,
        # and one whose connection broke may be what broke it.
        deadline = time.monotonic() + (timeout or self.timeout)
        for attempt in range(self._retries):
            try:
                return call(max(deadline - time.monotonic(), 0.001))
            except (ServerFullError, UnreachableError):
                pause = min(0.2 * 2**attempt, 5) * random.uniform(0.5, 1)
                if time.monotonic() + pause >= deadline:
                    raise
                time.sleep(pause)
        return call(max(deadline - time.monotonic(), 0.001))

    def _refusal(self, status: int, message: str) -> PipelineError:
        """The error for an HTTP status, or for the gRPC code that stands for it."""
        message = re.sub(r"^(?:\[request id: [^]]*\] |in ensemble '\w+', )+", "", message).strip()
        if "Failed to increase the shared memory pool" in message:
            return EngineError(
                "The server has too little shared memory for this request; send less text at once, "
                "or enlarge its /dev/shm (Docker: --shm-size=1g)."
            )
        # Triton may call this a bad request.
        if dead := re.search(r"Stub process '(.+?)(?:_\d+)*' is not healthy", message):
            return DeadModelError(self.url, dead[1])
        if status in (401, 403, 407):
            return UnavailableError(f"{self.url} denied access ({message}); send credentials with --header.")
        if status == 404 or "unknown model" in message:
            return UnavailableError(f"{self.url} does not serve this model ({message}); check the URL.")
        if status in (429, 503):
            return ServerFullError(f"{self.url} cannot take the request now: {message}")
        if status in (400, 413):
            return BadInputError(message)
        if status == 500:
            return EngineError(f"{self.url} failed: {message}")
        return UnavailableError(f"{self.url} answered with status {status} ({message}); check the URL.")

    def _stream_refusal(self, message: str, status: int) -> PipelineError:
        """A stream's error has no code. Its wording stands in, and `status` where that says nothing."""
        if message.endswith(SERVER_FAULT):
            status = 500
        elif re.search(r"try again|server (is stopping|not ready)", message, re.IGNORECASE):
            status = 503
        return self._refusal(status, message)

    def _unreachable(self, reason: object) -> UnreachableError:
        untrusted = "certificate" in str(reason).lower()
        remedy = "name its authority with --cacert" if untrusted else "check the URL, and that it is running"
        return UnreachableError(f"Cannot reach the server at {self.url} ({reason}); {remedy}.")

    def _late(self, seconds: float) -> DeadlineError:
        return DeadlineError(f"{self.url} gave no answer within {seconds:.3g} s; allow a longer timeout.")

    def _broken(self, reason: object) -> UnavailableError:
        return UnavailableError(f"The connection to {self.url} broke ({reason}); see the server's log.")
