"""The errors that people see. Each message gives the value, the limit and the remedy."""

# Ends every 500's message. A stream's error has no code, so clients know a server's fault by this.
SERVER_FAULT = "The server's log has more."


class PipelineError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_status = 1


class BadInputError(PipelineError):
    """A request, file or option that its sender must change. HTTP 400."""

    exit_status = 2


class BundleError(PipelineError):
    """A bundle or build that must not be served."""


class EngineError(PipelineError):
    """The forward pass failed, or gave something that is not a number. HTTP 500."""


class UnavailableError(PipelineError):
    """Something is full, slow or out of reach, and the same call may work later. HTTP 503."""

    exit_status = 3


class NonFiniteLogitsError(EngineError):
    """The engine gave NaN or infinity, which must never become text."""
