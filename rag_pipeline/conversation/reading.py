"""Decides which message holds the question, and which hold passages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rag_generator.errors import BadInputError
from rag_pipeline.conversation.follow_ups import Evidence, Turn, stand_alone
from rag_pipeline.conversation.joined import split_passages
from rag_pipeline.conversation.messages import Message, read_messages
from rag_pipeline.conversation.passage import Passage
from rag_pipeline.conversation.prompts import LONGEST_QUESTION, Parts, take_apart
from rag_pipeline.conversation.restating import chat_to_restate
from rag_pipeline.conversation.tags import find_elements
from rag_pipeline.conversation.words import is_question, stems

_MOST_MESSAGES = 1000
_MOST_TURNS = 8  # that a chain of follow-ups is traced through
_SHORT = 300  # words and marks. So many surely fit a T5's 512 tokens.
_PIECE = re.compile(r"\w+|\S")
# A task of another kind than ours: reasoning, a choice, or worked examples.
_OTHER_TASK = re.compile(
    r"(?im)step.by.step|\b(?:answer|reply|respond)(?: \w+){0,2} \W?yes\W? or|^\s{0,8}(?:options:"
    r"|\(?[AB][).] |a(?:nswer)?: *\w)"
)
_REFINES = re.compile(r"(?m)^[ \t]{0,8}(?:(?:Existing|Original) Answer|We have provided an existing answer):")


@dataclass(frozen=True, slots=True)
class Conversation:
    question: str
    unread: tuple[int, ...] = ()  # the messages that gave neither the question, its subject nor a passage
    found: tuple[tuple[int, Passage], ...] | None = None  # each passage, after its message's index
    wants_question: bool = False  # the client asks for `question` itself, to search with, and for no answer

    @property
    def context(self) -> list[str] | None:
        """None where the messages hold no passages. Empty where their place for passages is blank."""
        return None if self.found is None else [passage.text for _, passage in self.found]

    @property
    def titles(self) -> list[str] | None:
        titles = [passage.title for _, passage in self.found or ()]
        return titles if any(titles) else None

    def locate(self, source: Sequence[int]) -> tuple[int, int, int]:
        """A place in `context` -> the message, and the start and end in its text."""
        index, start, end = source
        if index < 0 or not self.found:
            return index, start, end
        message, passage = self.found[index]
        return message, passage.place(start), passage.place(end)


def read_prompt(prompt: str) -> Conversation:
    return _read([Message("user", prompt)], None)


def read_conversation(messages: Any, documents: Sequence[str] | None = None) -> Conversation:
    """`messages` is the request's JSON. Given `documents`, only the question is looked for."""
    if isinstance(messages, list) and len(messages) > _MOST_MESSAGES:
        raise BadInputError(
            f"messages has {len(messages):,} entries; send the last {_MOST_MESSAGES:,} at most."
        )
    return _read(read_messages(messages), documents)


def _read(messages: list[Message], documents: Sequence[str] | None) -> Conversation:
    asking = [index for index, message in enumerate(messages) if message.role == "user"]
    if not asking:
        raise BadInputError("messages has none with the role user; send the question in one.")
    if documents is None and (chat := chat_to_restate(messages)):
        return Conversation(_restated(chat[-_MOST_MESSAGES:]), wants_question=True)
    parts = [_parts(message) for message in messages]
    last = asking[-1]
    if len(asking) > 1 and not parts[last].question and parts[last].is_marked:
        between = messages[asking[-2] : last]
        if len(between) == 1 or between[-1].role in ("tool", "function"):
            last = asking[-2]  # the passages came in a message of their own, after the question
    question = parts[last].question or messages[last].typed
    if documents is None:
        found = _passages(messages, parts, last)
    else:
        found, question = None, question if parts[last].is_marked else messages[last].typed
    if found is not None:
        _check_question(messages, parts, last)
    if documents is None and (found is None or all(index != last for index, _ in found)):
        # Nothing of this message is a passage, so only its labels and instructions may go.
        is_whole = found is None or (
            bool(parts[last].passages) and len(messages[last].text) <= LONGEST_QUESTION
        )
        question = messages[last].typed if is_whole else question

    turns = _turns(messages, parts, [index for index in asking if index < last], last)
    passages = documents or [f"{passage.title}\n{passage.text}" for _, passage in found or ()]
    question, leaning = stand_alone(question, [turn for turn, _ in turns], Evidence(passages))
    used = {last, *(index for index, _ in found or ())}
    used.update(index for _, indexes in turns[len(turns) - leaning :] for index in indexes)
    return Conversation(question, tuple(index for index in range(len(messages)) if index not in used), found)


def _restated(chat: list[Message]) -> str:
    parts = [Parts("", [], False)] * len(chat)
    *earlier, last = (index for index, message in enumerate(chat) if message.role == "user")
    turns = [turn for turn, _ in _turns(chat, parts, earlier, last)]
    return stand_alone(chat[last].typed, turns, Evidence(()))[0]


def _parts(message: Message) -> Parts:
    if message.role in ("tool", "function") and not find_elements(message.text):
        return Parts("", split_passages(message.text, 0, len(message.text)), True)
    return take_apart(message.text, has_question=message.role == "user")


def _is_short(text: str) -> bool:
    return len(text) < 16 * _SHORT and len(_PIECE.findall(text)) <= _SHORT


def _passages(
    messages: list[Message], parts: list[Parts], last: int
) -> tuple[tuple[int, Passage], ...] | None:
    own, text = parts[last], messages[last].text
    asked = stems(own.question or text[:LONGEST_QUESTION])
    holders = [
        i for i, message in enumerate(messages) if i != last and _holds_passages(message, parts[i], asked)
    ]
    if holders:
        is_holder = own.is_marked or not _is_short(text)
    elif _is_short(text):  # it works as a whole prompt, so it stays one unless it is plainly a RAG prompt
        is_holder = bool(own.question) and own.is_marked and not _OTHER_TASK.search(text)
    else:
        is_holder = bool(own.question and own.passages)
    if is_holder and (own.question or own.passages):
        holders = sorted([*holders, last])
    # A client sends the earlier turns' passages again. The latest copy of each is the one that is cited.
    latest = {(passage.title, passage.text): index for index in holders for passage in parts[index].passages}
    found = ((i, one) for i in holders for one in parts[i].passages if latest[one.title, one.text] == i)
    return tuple(found) if holders else None


def _holds_passages(message: Message, parts: Parts, asked: set[str]) -> bool:
    """ "Today is Monday" in a system message must not keep a question from the index."""
    if message.role == "assistant":  # its answers are no evidence, but some programs put the passages here
        return parts.is_marked and bool(parts.passages) and not _is_short(message.text)
    if parts.is_marked:
        return True
    if message.role == "user" and not parts.question and is_question(message.text[:LONGEST_QUESTION]):
        return False
    text = " ".join(passage.text for passage in parts.passages)
    return not _is_short(text) or bool(asked & stems(text))


def _check_question(messages: list[Message], parts: list[Parts], last: int) -> None:
    for index, message in enumerate(messages):
        ends = message.text[:LONGEST_QUESTION] + message.text[-LONGEST_QUESTION:]
        if _REFINES.search(message.text) and "refin" in ends.lower():
            raise BadInputError(
                f"Message {index} asks to refine an earlier answer with more passages, which this model "
                "cannot do. Send all the passages at once: raise the client's context window, or use "
                "documents."
            )
    own = parts[last]
    if not own.question and ((own.is_marked and own.passages) or not _is_short(messages[last].text)):
        raise BadInputError(
            f"In message {last}, the question cannot be told from the rest. Put it on a last line that "
            'begins "Question:", or send it alone and the passages in documents.'
        )


def _turns(
    messages: list[Message], parts: list[Parts], asking: list[int], last: int
) -> list[tuple[Turn, list[int]]]:
    """The earlier questions with their answers, and the messages that each came from."""
    turns = []
    for index, end in zip(asking, [*asking[1:], last], strict=False):
        question = parts[index].question or messages[index].typed
        replies = [i for i in range(index, end) if messages[i].role == "assistant" and messages[i].text][-1:]
        if len(question) <= LONGEST_QUESTION and (parts[index].question or len(stems(question)) > 1):
            turns.append(
                (Turn(question.strip(), "".join(messages[i].text for i in replies)), [index, *replies])
            )
    return turns[-_MOST_TURNS:]
