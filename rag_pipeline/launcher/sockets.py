"""Which of a server's connections are busy, as the kernel's table of sockets tells."""

import socket
import struct
from collections.abc import Iterator

# From linux/netlink.h, linux/inet_diag.h and linux/tcp.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_INET_DIAG_INFO, _ESTABLISHED = 2, 1
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_SOCKET = struct.Struct("=4x2s50xII8x")  # of inet_diag_msg: local port, bytes unread, bytes unsent
_TCP_INFO = struct.Struct("=44xI4xI64xQQ")  # ms since data was sent, and received; bytes sent, and received


def connections_awaiting_reply(port: int) -> list[bool]:
    """For each connection to `port`, whether the client spoke last, or has yet to take all of a reply."""
    awaiting = []
    try:
        for message in _established_sockets():
            local_port, unread, unsent = _SOCKET.unpack_from(message)
            if int.from_bytes(local_port) == port:
                since_sent, since_received, sent, received = _TCP_INFO.unpack_from(_tcp_info(message))
                spoke_last = received and (not sent or since_received < since_sent)
                awaiting.append(bool(unread or unsent or spoke_last))
    except (OSError, struct.error):
        return []  # some sandboxes have no such table, and the metrics alone must do
    return awaiting


def _established_sockets() -> Iterator[bytes]:
    wanted = struct.pack(
        "=BBBxI48x", socket.AF_INET, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), 1 << _ESTABLISHED
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(2)
        kernel.send(
            _HEADER.pack(_HEADER.size + len(wanted), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0) + wanted
        )
        while data := kernel.recv(1 << 16):
            while data:
                length, kind, *_ = _HEADER.unpack_from(data)
                if kind != _SOCK_DIAG_BY_FAMILY:
                    return
                yield data[_HEADER.size : length]
                data = data[_aligned(length) :]


def _tcp_info(message: bytes) -> bytes:
    offset = _SOCKET.size
    while True:  # ends in struct.error where the attribute is missing
        length, kind = struct.unpack_from("=HH", message, offset)
        if kind == _INET_DIAG_INFO:
            return message[offset + 4 : offset + length]
        offset += _aligned(length)


def _aligned(length: int) -> int:
    return (length + 3) & ~3
