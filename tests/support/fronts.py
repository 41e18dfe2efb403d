"""`serve`'s front, in this process and before a Triton that other tests share."""

import contextlib

from rag_pipeline.front.server import Front, FrontSettings
from rag_pipeline.launcher.ports import port_numbers, reserve_ports


@contextlib.contextmanager
def fronted(triton, max_bytes=8 << 20, **settings):
    """The front, with `url`, `grpc_url` and `openai_url` added."""
    with contextlib.ExitStack() as stack:
        holders = reserve_ports("127.0.0.1", dict.fromkeys(("http", "grpc", "openai"), 0), stack)
        ports = port_numbers(holders)
        front = stack.enter_context(Front(triton, holders, FrontSettings(max_bytes, **settings)))
        front.url, front.openai_url = (f"http://127.0.0.1:{ports[kind]}" for kind in ("http", "openai"))
        front.grpc_url = f"grpc://127.0.0.1:{ports['grpc']}"
        yield front
