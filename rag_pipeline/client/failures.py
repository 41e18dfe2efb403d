"""What a failed call means, in the same words over HTTP and gRPC."""

import re
from dataclasses import dataclass

from rag_generator.errors import SERVER_FAULT, BadInputError, EngineError, PipelineError, UnavailableError
from rag_pipeline.api_key import KEY_VARIABLE


class ServerFullError(UnavailableError):
    """The server turned the request away, and said that it may be sent again."""


class UnreachableError(UnavailableError):
    """No connection was made, so the request was never sent."""


class UnreadError(UnavailableError):
    """The server closed the connection with the request unread, as it does to idle ones when it stops."""


class DeadlineError(UnavailableError):
    """The server took the request, and did not answer in time."""


class DeadModelError(UnavailableError):
    """Triton found that a model's process no longer answers."""

    def __init__(self, url: str, model: str) -> None:
        super().__init__(f"The process of the model {model} at {url} is dead or hung; restart the server.")
        self.model = model


@dataclass(frozen=True, slots=True)
class Failures:
    """Makes the errors of the server at `url`."""

    url: str

    def refusal(self, status: int, message: str) -> PipelineError:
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
            remedy = f"set {KEY_VARIABLE}, or send other credentials with --header"
            return UnavailableError(f"{self.url} denied access ({message}); {remedy}.")
        if status == 404 or "unknown model" in message:
            return UnavailableError(f"{self.url} does not serve this model ({message}); check the URL.")
        if status in (429, 503):
            return ServerFullError(f"{self.url} cannot take the request now: {message}")
        if status in (400, 413):
            return BadInputError(message)
        if status == 500:
            return EngineError(f"{self.url} failed: {message}")
        return UnavailableError(f"{self.url} answered with status {status} ({message}); check the URL.")

    def stream_refusal(self, message: str, status: int) -> PipelineError:
        """A stream's error has no code. Its wording stands in, and `status` where that says nothing."""
        if message.endswith(SERVER_FAULT):
            status = 500
        elif re.search(r"try again|server (is stopping|not ready)", message, re.IGNORECASE):
            status = 503
        return self.refusal(status, message)

    def unreachable(self, reason: object) -> UnreachableError:
        untrusted = "certificate" in str(reason).lower()
        remedy = "name its authority with --cacert" if untrusted else "check the URL, and that it is running"
        return UnreachableError(f"Cannot reach the server at {self.url} ({reason}); {remedy}.")

    def late(self, seconds: float) -> DeadlineError:
        return DeadlineError(f"{self.url} gave no answer within {seconds:.3g} s; allow a longer timeout.")

    def broken(self, reason: object) -> UnavailableError:
        return UnavailableError(f"The connection to {self.url} broke ({reason}); see the server's log.")

    def unread(self) -> UnreadError:
        return UnreadError(f"The connection to {self.url} broke before it read the request; ask again.")

    def not_triton(self) -> UnavailableError:
        return UnavailableError(f"The reply from {self.url} is not Triton's; check the URL.")
