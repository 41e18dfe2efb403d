"""Where two slots part ways on one question, from the token ids and raw logits of each."""

from dataclasses import dataclass

import numpy as np

from rag_generator.engines.interface import Logits


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    piece: str | None  # None from a server that does not spell its tokens

    def __str__(self) -> str:
        return f"#{self.id}" if self.piece is None else f'"{self.piece}" (#{self.id})'


@dataclass(frozen=True, slots=True)
class Trace:
    prompt: list[Token]
    output: list[Token]
    logits: Logits  # [len(output), vocab]


@dataclass(frozen=True, slots=True)
class Fork:
    """The first place at which two token sequences differ. A side that has ended there has None."""

    position: int  # from 1
    blue: Token | None
    green: Token | None
    # At a swap of output tokens: each slot's logit for its own token, less that for the other's.
    blue_lead: float | None = None
    green_lead: float | None = None


@dataclass(frozen=True, slots=True)
class Divergence:
    id: str | int
    mode: str
    first_differing_step: int | None  # from 1; None where the logits never differ
    largest_logit_gap: float
    logit_gaps: list[float]  # for each step that both slots reached with the same tokens behind it
    swapped_tokens: Fork | None
    prompt_tokens: Fork | None
    question: str = ""

    def sentences(self) -> list[str]:
        logits = (
            f"First differing step: {self.first_differing_step}. "
            f"Largest logit gap: {self.largest_logit_gap:.3g}."
            if self.first_differing_step
            else "The chosen candidates have the same logits at every step that both took."
        )
        return [logits, *self.token_sentences()]

    def token_sentences(self) -> list[str]:
        told = []
        if fork := self.prompt_tokens:
            told.append(
                f"The prompts differ from token {fork.position}: "
                f"blue read {fork.blue or 'no more'}, green read {fork.green or 'no more'}."
            )
        if fork := self.swapped_tokens:
            blue, green = _choice(fork.blue, fork.blue_lead), _choice(fork.green, fork.green_lead)
            swap = "Tokens swapped at" if fork.blue and fork.green else "At"
            told.append(f"{swap} step {fork.position}: blue {blue}; green {green}.")
        return told


def _choice(token: Token | None, lead: float | None) -> str:
    if token is None:
        return "had stopped"
    return f"wrote {token}" if lead is None else f"wrote {token}, {lead:+.3g} over the other"


def find_divergence(question_id: str | int, mode: str, blue: Trace, green: Trace) -> Divergence:
    swap = first_fork(blue.output, green.output)
    # After a swap the two read different tokens, so their logits no longer answer the same question.
    steps = min(len(blue.output), len(green.output), swap.position if swap else len(blue.output))
    vocab = min(blue.logits.shape[1], green.logits.shape[1])
    ours, theirs = blue.logits[:steps, :vocab], green.logits[:steps, :vocab]
    differing = np.flatnonzero((ours.view(np.uint32) != theirs.view(np.uint32)).any(axis=1))
    gaps = np.nan_to_num(np.abs(ours - theirs)).max(axis=1, initial=0).tolist()
    if swap and swap.blue and swap.green and max(swap.blue.id, swap.green.id) < vocab:
        blue_lead = float(ours[-1, swap.blue.id] - ours[-1, swap.green.id])
        green_lead = float(theirs[-1, swap.green.id] - theirs[-1, swap.blue.id])
        swap = Fork(swap.position, swap.blue, swap.green, blue_lead, green_lead)
    first = int(differing[0]) + 1 if differing.size else None
    return Divergence(
        question_id, mode, first, max(gaps, default=0.0), gaps, swap, first_fork(blue.prompt, green.prompt)
    )


def first_fork(blue: list[Token], green: list[Token]) -> Fork | None:
    for index in range(max(len(blue), len(green))):
        ours, theirs = (tokens[index] if index < len(tokens) else None for tokens in (blue, green))
        if ours is None or theirs is None or ours.id != theirs.id:
            return Fork(index + 1, ours, theirs)
    return None
