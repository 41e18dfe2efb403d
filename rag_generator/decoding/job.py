"""One row in the scheduler's hands: it follows the row's plan, and holds what the engines must do next."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace

from rag_generator.decoding.attempt import Attempt
from rag_generator.decoding.generation import Generation
from rag_generator.decoding.options import RowOptions
from rag_generator.engines.interface import Pair


class Scoring:
    """Pairs for the reranker, which may take them over several turns."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self.unscored = deque(pairs)
        self.scores: list[float] = []

    @property
    def is_done(self) -> bool:
        return not self.unscored


# Yields each piece of work, goes on once that is done, and returns the attempt that answers the row.
Plan = Generator[Scoring | Attempt, None, Attempt]


class Job:
    attempt: Attempt  # the one that is being decoded; at the end, the one that answers the row

    def __init__(self, plan: Plan, options: RowOptions, is_light: bool) -> None:
        """Light jobs have places of their own in the batch, so that long ones cannot starve them."""
        self.options, self.is_light = options, is_light
        self.unscored: deque[Pair] = deque()
        self.is_done = False
        self.steps = 0  # of the attempts that have ended
        self._plan = plan
        self._task: Scoring | Attempt | None = None
        self.proceed()

    @property
    def generation(self) -> Generation:
        return self.attempt.generation

    @property
    def unscored_tokens(self) -> int:
        return sum(len(pair.token_ids) for pair in self.unscored)

    @property
    def needs_encoding(self) -> bool:
        return isinstance(self._task, Attempt) and self._task.encoded is None

    @property
    def is_decoding(self) -> bool:
        return isinstance(self._task, Attempt) and self._task.encoded is not None

    def take_scores(self, scores: Sequence[float]) -> None:
        """Of the first of `unscored`."""
        assert isinstance(self._task, Scoring)
        for score in scores:
            self.unscored.popleft()
            self._task.scores.append(score)

    def proceed(self) -> None:
        """Go on with the plan, if the work at hand is done."""
        while not self.is_done and (self._task is None or self._task.is_done):
            self.steps += self._task.steps if isinstance(self._task, Attempt) else 0
            try:
                self._task = next(self._plan)
            except StopIteration as end:
                self._task, self.attempt, self.is_done = None, end.value, True
            if isinstance(self._task, Scoring):
                self.unscored = self._task.unscored
            elif self._task:
                self.attempt = self._task

    def end(self, seconds: float) -> None:
        self.attempt.generation = replace(self.generation, seconds=seconds)

    def release(self) -> None:
        if isinstance(self._task, Attempt):
            self._task.release()
