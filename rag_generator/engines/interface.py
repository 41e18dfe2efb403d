"""What search needs from a T5, and reading from a reranker, whatever runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rag_generator.errors import EngineError

USUAL_BATCH_ROWS = 32

TokenIds = NDArray[np.int32]
Logits = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class ModelShape:
    """The sizes and special ids of a T5, as its manifest records them."""

    vocab_size: int
    model_size: int
    heads: int
    head_size: int
    encoder_layers: int
    decoder_layers: int
    start_token_id: int
    end_token_id: int


@dataclass(frozen=True, slots=True)
class Step:
    """One row's next decoder position. A row has one beam at its first step, and a fixed number after it."""

    encoded: Any  # from `encode`; read-only, so that a retry can start from it again
    cache: Any  # from the row's last `Decoded`, which this step uses up; None at the first step
    tokens: TokenIds  # [beams]
    parents: TokenIds  # [beams]: the beam of `cache` that each token continues
    # For a row of one beam: tokens that may come after `tokens`. An engine tries all of them, or none.
    guess: TokenIds = field(default_factory=lambda: np.empty(0, np.int32))


@dataclass(frozen=True, slots=True)
class Decoded:
    logits: Logits  # [beams, vocab]; stays valid after later calls
    cache: Any
    # What further steps would give, one for each token of the guess. Only one of all the caches may go on.
    guessed: tuple["Decoded", ...] = ()
    # For each beam, or for none: the bits of portable_math's `add_up(exp(logits - their largest))`.
    totals: Sequence[float] = ()


class Engine(Protocol):
    """Every result depends on its own row alone, bit for bit: never on the others, their order or threads.

    Results come in the order asked, and a row that fails gets its error in place of a result.
    """

    shape: ModelShape

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        """Read each prompt ([length], unpadded), with all that cross-attention needs computed once."""

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        """Advance each row by one token. Rows may be at different positions."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class RerankerShape:
    """The sizes of a BERT cross-encoder, as the manifest records them."""

    vocab_size: int
    model_size: int
    heads: int
    head_size: int
    layers: int
    max_tokens: int  # of one pair


@dataclass(frozen=True, slots=True)
class Pair:
    """`[CLS] question [SEP] passage [SEP]`."""

    token_ids: TokenIds
    question_length: int  # the tokens from here on have segment 1


class Reranker(Protocol):
    """A score depends on its own pair alone, bit for bit: never on the others, their order or threads."""

    def score(self, pairs: Sequence[Pair]) -> list[float]:
        """Raw logits, higher for a better passage. Raises EngineError, also for one that is not finite."""

    def close(self) -> None: ...
