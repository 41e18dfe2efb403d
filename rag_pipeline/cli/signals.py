"""Turns the signals that end a command into an exception, so that `with` blocks clean up."""

import signal
from types import FrameType


class Interrupted(SystemExit):
    """Left uncaught, it exits as the shell expects: with 128 plus the signal's number."""


def raise_on_signals() -> None:
    def interrupt(number: int, _frame: FrameType | None) -> None:
        raise Interrupted(128 + number)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, interrupt)
