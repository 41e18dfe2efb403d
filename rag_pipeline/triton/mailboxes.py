"""Holds streams' progress in `rag_t5` until `rag_t5_stream` fetches it.

Decoupled BLS crashes Triton 2.51, and each waiting plain BLS call takes one of the backend's 32 threads. So
one call, answered when there is news, carries the progress of all of an owner's streams.
"""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

POLL_SECONDS = 1.0  # a poll with no news is answered after this
_FORGOTTEN_SECONDS = 60.0  # an owner that is silent for this long has died

# "unfinished": the generation, at first; "pieces": (offset, text) of the first try; at the end "finished":
# the generation, or "error" and "kind"
Update = dict[str, Any]


@dataclass(slots=True)
class _Mailbox:
    open: set[str] = field(default_factory=set)
    news: dict[str, Update] = field(default_factory=dict)  # a later update merges into one not yet fetched
    poll: Callable[[str], None] | None = None
    polled_at: float = field(default_factory=time.monotonic)


class Mailboxes:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._boxes: dict[str, _Mailbox] = {}
        self._closing = False
        self._thread = threading.Thread(target=self._deliver, name="streams", daemon=True)
        self._thread.start()

    def post(self, owner: str, stream: str, update: Update, is_last: bool = False) -> None:
        with self._changed:
            box = self._boxes.setdefault(owner, _Mailbox())
            (box.open.discard if is_last else box.open.add)(stream)
            if update:
                news = box.news.setdefault(stream, {"pieces": []})
                news["pieces"] += update.get("pieces", ())
                news |= update | {"pieces": news["pieces"]}
                self._changed.notify()

    def poll(self, owner: str, send: Callable[[str], None]) -> None:
        """`send` gets JSON with the `news` by stream, and the streams still `open`."""
        with self._changed:
            box = self._boxes.setdefault(owner, _Mailbox())
            earlier, box.poll, box.polled_at = box.poll, send, time.monotonic()
            self._changed.notify()
            still_open = sorted(box.open)
        if earlier:
            earlier(json.dumps({"news": {}, "open": still_open}))

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _deliver(self) -> None:
        while True:
            with self._changed:
                while not (due := self._take_due()):
                    if self._closing:
                        return
                    self._changed.wait(POLL_SECONDS if self._boxes else None)
            for send, message in due:
                send(message)

    def _take_due(self) -> list[tuple[Callable[[str], None], str]]:
        due = []
        for owner, box in list(self._boxes.items()):
            silence = time.monotonic() - box.polled_at
            if box.poll and (box.news or not box.open or silence >= POLL_SECONDS or self._closing):
                due.append((box.poll, json.dumps({"news": box.news, "open": sorted(box.open)})))
                box.poll, box.news = None, {}
            if not box.poll and (not (box.open or box.news) or silence > _FORGOTTEN_SECONDS):
                del self._boxes[owner]
        return due
