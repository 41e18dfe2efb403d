"""Asks many questions at once, and hands the results back in order, holding only a few at a time."""

import dataclasses
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from rag_evaluation.judging import is_right
from rag_evaluation.questions import BadRow, Question
from rag_evaluation.scoring import exact_match, token_f1
from rag_generator.errors import BadInputError, EngineError, UnavailableError
from rag_generator.request import Answer
from rag_pipeline.batch.formats import Result
from rag_pipeline.client import Client, Options
from rag_pipeline.client.transport import ServerFullError

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader

Row = Question | BadRow
In = TypeVar("In")
Out = TypeVar("Out")
_LOOK_AHEAD = 4  # rows for each worker, so that one slow row does not leave the others idle


def answer_in_order(
    rows: Iterable[tuple[In, Out | None]], answer: Callable[[In], Out], concurrency: int
) -> Iterator[tuple[In, Out]]:
    """Each row with its result, which `answer` supplies where it came with none."""
    work: SimpleQueue[tuple[In, Future[Out]] | None] = SimpleQueue()
    waiting: deque[tuple[In, Future[Out]]] = deque()

    def serve() -> None:
        for row, future in iter(work.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(answer(row))
                except Exception as error:
                    future.set_exception(error)

    try:
        for _ in range(concurrency):  # daemons, unlike an executor's, so Ctrl-C need not wait for the server
            threading.Thread(target=serve, daemon=True).start()
    except RuntimeError:
        raise UnavailableError(
            f"This process may not start {concurrency} threads. Raise its limits, or lower --concurrency."
        ) from None
    remaining = iter(rows)
    try:
        while True:
            for row, saved in itertools.islice(remaining, concurrency * _LOOK_AHEAD - len(waiting)):
                future: Future[Out] = Future()
                waiting.append((row, future))
                if saved is None:
                    work.put((row, future))
                else:
                    future.set_result(saved)
            if not waiting:
                return
            row, future = waiting.popleft()
            yield row, future.result()
    finally:
        for _, future in waiting:
            future.cancel()
        for _ in range(concurrency):
            work.put(None)


def answer_row(client: "Client | Reader", row: Row, options: Options) -> Result:
    """One request a row, so that a bad row fails alone. The server batches them itself."""
    if isinstance(row, BadRow):
        return {"id": row.id, "error": row.message}
    try:
        return {"id": row.id, **dataclasses.asdict(ask_row(client, row, options))}
    except (BadInputError, EngineError) as error:
        return {"id": row.id, "error": str(error)}


def ask_row(client: "Client | Reader", row: Question, options: Mapping[str, Any]) -> Answer:
    started = time.monotonic()
    while True:
        try:
            return client.ask(row.question, row.context, titles=row.titles, **options)
        except (BadInputError, EngineError) as error:
            raise type(error)(f"{row.place}: {error}") from None
        except ServerFullError:  # batch work can wait longer than the client's few tries
            if not isinstance(client, Client) or time.monotonic() - started > client.transport.timeout:
                raise


@dataclass(slots=True)
class Tally:
    rows: int = 0
    failed: int = 0
    labelled: int = 0
    from_memory: int = 0
    withheld: int = 0
    uncalibrated: int = 0
    right: int = 0
    exact: float = 0
    f1: float = 0

    def add(self, row: Row, result: Result) -> None:
        self.rows += 1
        self.failed += "error" in result
        self.withheld += result.get("method", "").endswith("low_confidence")
        self.uncalibrated += result.get("calibrated") is False and bool(result["raw_output"])
        if isinstance(row, Question) and row.context is None and "error" not in result:
            self.from_memory += not result.get("index_id")
        if isinstance(row, Question) and row.answers is not None:
            self.labelled += 1
            if "error" not in result:  # a failed row scores 0
                self.right += is_right(row, result["text_output"], result.get("quote") or "")
                self.exact += exact_match(result["text_output"], row.answers)
                self.f1 += token_f1(result["text_output"], row.answers)

    def summary(self) -> str:
        text = f"Answered {self.rows - self.failed} of {self.rows} rows."
        if self.withheld:
            text += f" In {self.withheld}, the answer was withheld for its low confidence."
        if self.from_memory:
            text += f" {self.from_memory} had no context, so the model answered from memory."
        if self.labelled:
            exact, f1 = (100 * total / self.labelled for total in (self.exact, self.f1))
            text += f" Exact match {exact:.1f}, F1 {f1:.1f}, over {self.labelled} with answers."
            text += f" {self.right} of those are right ({self.right / self.labelled:.1%})."
        if self.uncalibrated:
            text += f" In {self.uncalibrated} rows the confidence was not fitted,"
            text += " so it is no chance of being right."
        return text
