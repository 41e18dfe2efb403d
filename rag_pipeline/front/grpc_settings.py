"""Triton's flags for its gRPC port. Clients connect to the relay, so it is the relay that follows them."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_generator.errors import BadInputError

_SERVER_OPTIONS = {
    "keepalive-time": "grpc.keepalive_time_ms",
    "keepalive-timeout": "grpc.keepalive_timeout_ms",
    "keepalive-permit-without-calls": "grpc.keepalive_permit_without_calls",
    "http2-max-pings-without-data": "grpc.http2.max_pings_without_data",
    "http2-min-recv-ping-interval-without-data": "grpc.http2.min_ping_interval_without_data_ms",
    "http2-max-ping-strikes": "grpc.http2.max_ping_strikes",
    "max-connection-age": "grpc.max_connection_age_ms",
    "max-connection-age-grace": "grpc.max_connection_age_grace_ms",
}
_TLS_SWITCHES = ("use-ssl", "use-ssl-mutual")
_TLS_FILES = ("server-key", "server-cert", "root-cert")


@dataclass(frozen=True, slots=True)
class GrpcSettings:
    server_options: Sequence[tuple[str, int]] = ()
    credentials: Any = None


def take_grpc_settings(triton_arguments: Sequence[str]) -> tuple[GrpcSettings, list[str]]:
    """The relay's settings, and the arguments that are left for Triton."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in (*_SERVER_OPTIONS, *_TLS_SWITCHES, *_TLS_FILES):
        parser.add_argument(f"--grpc-{flag}", dest=flag, type=_contents if flag in _TLS_FILES else _number)
    try:
        parsed, others = parser.parse_known_args(triton_arguments)
    except argparse.ArgumentError as error:
        raise BadInputError(f"--triton-arg has a bad {error}.") from None
    given = {flag: value for flag, value in vars(parsed).items() if value is not None}
    options = [(option, given[flag]) for flag, option in _SERVER_OPTIONS.items() if flag in given]
    return GrpcSettings(options, _credentials(given) if any(map(given.get, _TLS_SWITCHES)) else None), others


def _credentials(given: dict[str, Any]) -> Any:
    import grpc

    is_mutual = bool(given.get("use-ssl-mutual"))
    for flag in _TLS_FILES[: 2 + is_mutual]:
        if flag not in given:
            raise BadInputError(f"TLS on the gRPC port needs --triton-arg=--grpc-{flag}=FILE too.")
    pair = (given["server-key"], given["server-cert"])
    return grpc.ssl_server_credentials([pair], given.get("root-cert"), require_client_auth=is_mutual)


def _number(text: str) -> int:
    switches = {"true": 1, "on": 1, "false": 0, "off": 0}
    if not (text.isdecimal() or text.lower() in switches):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, true or false")
    return int(switches.get(text.lower(), text))


def _contents(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path} ({error.strerror})") from None
