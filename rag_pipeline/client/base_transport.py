"""What HTTP and gRPC share, blocking or awaited: the address, the deadline and the retries."""

import asyncio
import contextlib
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import SplitResult

from numpy.typing import NDArray

from rag_pipeline.client.failures import Failures, ServerFullError, UnreachableError, UnreadError
from rag_pipeline.client.tracing import Trace, current_trace

Tensors = Mapping[str, NDArray[Any]]  # BYTES tensors are object arrays of bytes
T = TypeVar("T")

# Only requests that no model is working on. One that timed out may still cost the server its work,
# and one whose connection broke after it was read may be what broke it.
_RETRIED = (ServerFullError, UnreachableError, UnreadError)


@dataclass(slots=True)
class Inference:
    """One request, through all its tries."""

    model: str
    inputs: Tensors
    outputs: Sequence[str]  # none means all
    trace: Trace
    timeout: float
    deadline: float  # by time.monotonic
    retries: int
    failed_tries: int = 0

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)

    @property
    def microseconds_left(self) -> int:
        """Triton's `timeout` parameter, with which the server can drop what nobody waits for."""
        return int(self.seconds_left * 1e6)

    def pause_after(self, error: Exception) -> float:
        """The seconds to wait before the next try. Raises `error` if there is to be none."""
        pause = min(0.2 * 2.0 ** min(self.failed_tries, 5), 5) * random.uniform(0.5, 1)
        self.failed_tries += 1
        if self.failed_tries > self.retries or pause >= self.seconds_left:
            raise error
        return pause


class Transport(ABC):
    """Calls any model of one server. Safe to share between threads, and between event loops."""

    def __init__(self, address: SplitResult, timeout: float, retries: int) -> None:
        # For messages: without the user and password that a URL may hold.
        self.url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
        self.timeout = timeout
        self._retries = retries
        self._failures = Failures(self.url)
        # No proxy can reach this machine's loopback, whatever the environment says.
        self._is_loopback = bool(re.fullmatch(r"localhost|::1|127\.[\d.]+", address.hostname or ""))
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[AsyncGenerator[Any, None], Any]] = {}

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
        call = self._call(model, inputs, outputs, request_id, timeout)
        while True:
            try:
                return self._infer(call)
            except _RETRIED as error:
                time.sleep(call.pause_after(error))

    def stream(self, model: str, inputs: Tensors, *, request_id: str = "") -> Generator[Tensors, None, None]:
        """The responses to a one-row request. It is never sent again once one has come."""
        call = self._call(model, inputs, None, request_id)
        while True:
            try:
                with contextlib.closing(self._stream(call)) as responses:
                    for response in responses:
                        call.retries = 0
                        yield response
                return
            except _RETRIED as error:
                time.sleep(call.pause_after(error))

    async def ainfer(self, model: str, inputs: Tensors, outputs: Sequence[str] | None = None) -> Tensors:
        call = self._call(model, inputs, outputs)
        while True:
            try:
                return await self._in_time(call, self._ainfer(call))
            except _RETRIED as error:
                await asyncio.sleep(call.pause_after(error))

    async def astream(self, model: str, inputs: Tensors) -> AsyncGenerator[Tensors, None]:
        call = self._call(model, inputs)
        while True:
            try:
                async with contextlib.aclosing(self._astream(call)) as responses:
                    while (response := await self._in_time(call, anext(responses, None))) is not None:
                        call.retries = 0
                        yield response
                return
            except _RETRIED as error:
                await asyncio.sleep(call.pause_after(error))

    async def aclose(self) -> None:
        self.close()
        if held := self._by_loop.get(asyncio.get_running_loop()):
            await held[0].aclose()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _infer(self, call: Inference) -> Tensors: ...

    @abstractmethod
    def _stream(self, call: Inference) -> Generator[Tensors, None, None]: ...

    @abstractmethod
    async def _ainfer(self, call: Inference) -> Tensors: ...

    @abstractmethod
    def _astream(self, call: Inference) -> AsyncGenerator[Tensors, None]: ...

    def _call(
        self,
        model: str,
        inputs: Tensors,
        outputs: Sequence[str] | None = None,
        request_id: str = "",
        timeout: float | None = None,
    ) -> Inference:
        seconds = timeout or self.timeout
        deadline = time.monotonic() + seconds
        trace = Trace(request_id) if request_id else current_trace.get()
        return Inference(model, inputs, outputs or (), trace, seconds, deadline, self._retries)

    async def _in_time(self, call: Inference, step: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(call.seconds_left):
                return await step
        except TimeoutError:
            raise self._failures.late(call.timeout) from None

    async def _for_this_loop(self, connect: Callable[[], contextlib.AbstractAsyncContextManager[T]]) -> T:
        """Connections belong to the loop that made them, and scripts call `asyncio.run` more than once.

        A generator holds them, since `asyncio.run` closes its loop's generators as it ends.
        """
        loop = asyncio.get_running_loop()

        async def hold() -> AsyncGenerator[T, None]:
            async with connect() as connections:
                try:
                    yield connections
                finally:
                    self._by_loop.pop(loop, None)

        if loop not in self._by_loop:
            holder = hold()
            self._by_loop[loop] = holder, await anext(holder)
        held: T = self._by_loop[loop][1]
        return held
