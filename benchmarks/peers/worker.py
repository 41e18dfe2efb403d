"""A peer's own process, so that its memory can be read and its threads meet no others.

`worker MODULE MODEL FOLDER` converts. With no arguments, it reads a Setup and then tasks, as pickles.
"""

import importlib
import os
import pickle
import sys
import time
from pathlib import Path

from benchmarks.peers.interface import Pair, Setup, Tokens


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints
    setup: Setup = pickle.load(sys.stdin.buffer)
    os.environ["OMP_NUM_THREADS"] = str(setup.setting.threads)
    generate = importlib.import_module(f"benchmarks.peers.{setup.setting.module}").load(setup)
    rerank = importlib.import_module("benchmarks.peers.reranker").load(setup) if setup.reranker else None

    def timed(prompts: Tokens, pairs: list[list[Pair]], batch: int) -> tuple[float, Tokens]:
        start = time.perf_counter()
        if rerank:
            rerank([pair for some in pairs for pair in some])
        tokens = generate(prompts, batch)
        return time.perf_counter() - start, tokens

    reply: object = "ready"
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            calls = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply = [timed(*call) for call in calls]


if __name__ == "__main__":
    if sys.argv[1:]:
        module, model, folder = sys.argv[1:]
        importlib.import_module(f"benchmarks.peers.{module}").convert(model, Path(folder))
    else:
        serve()
