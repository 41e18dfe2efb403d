"""Claims a server's ports before it starts, so that a busy one is named at once."""

import errno
import socket
from contextlib import ExitStack

import psutil

from rag_generator.errors import BadInputError, PipelineError


def reserve_ports(host: str, wanted: dict[str, int], stack: ExitStack) -> dict[str, socket.socket]:
    """Bind each port by kind, where 0 picks a free one, and hold it until `stack` closes.

    A bound socket that does not listen keeps the kernel from handing the port out while the models
    load, yet lets tritonserver or the front bind it.
    """
    holders: dict[str, socket.socket] = {}
    for kind, port in wanted.items():
        if not 0 <= port <= 65535:
            raise BadInputError(f"--{kind}-port is {port}; choose 1 to 65535, or 0 for any free port.")
        if port and port in port_numbers(holders).values():
            raise BadInputError(f"Port {port} is named twice; give --{kind}-port another.")
        holders[kind] = stack.enter_context(_bind(host, port, kind))
    return holders


def port_numbers(holders: dict[str, socket.socket]) -> dict[str, int]:
    return {kind: holder.getsockname()[1] for kind, holder in holders.items()}


def local_address(host: str) -> str:
    """Where this machine reaches a server that listens on `host`."""
    return "127.0.0.1" if host == "0.0.0.0" else host


def _bind(host: str, port: int, kind: str) -> socket.socket:
    holder = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        holder.bind((host, port))
    except (OSError, TypeError) as error:
        holder.close()
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            raise PipelineError(
                f"Port {port} on {host} is already in use{_by_whom(port)}. "
                f"Stop that program, or choose another port with --{kind}-port."
            ) from None
        if code == errno.EACCES:
            raise BadInputError(f"Port {port} needs privileges; give --{kind}-port 1024 or more.") from None
        raise BadInputError(
            f"Cannot listen on {host!r}; give --host an IPv4 address of this machine, such as 127.0.0.1, "
            "or 0.0.0.0 for all of them."
        ) from None
    return holder


def _by_whom(port: int) -> str:
    try:
        for connection in psutil.net_connections("tcp"):
            if connection.pid and connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,):
                return f" by {psutil.Process(connection.pid).name()} (pid {connection.pid})"
    except (psutil.Error, OSError):
        pass  # the owner is a courtesy
    return ""
