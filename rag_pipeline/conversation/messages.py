"""The JSON of `messages` -> each message's role and text."""

import re
import reprlib
from typing import Any, NamedTuple

from rag_generator.errors import BadInputError

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# Our own refusals end in their method. A client that keeps only `content` sends them back as answers.
_REFUSAL = re.compile(r"\((?:[a-z]+[_:][a-z_:]+|abstention|placeholder)\)\.")
# Open WebUI names a message's files before the person's words.
_LISTING = re.compile(r"<attached_(files|knowledge)>\n(?:<[^\n]{0,2000}/>\n){1,1000}+</attached_\1>")


class Message(NamedTuple):
    role: str
    text: str  # the text parts, joined by newlines; empty for a refusal or a call of a tool
    has_listing: bool = False  # whose place in `text` is filled with spaces, so that offsets hold

    @classmethod
    def of(cls, role: str, text: str) -> "Message":
        if role == "assistant" and _REFUSAL.search(text):
            return cls(role, "")
        text, listings = _LISTING.subn(lambda listing: " " * len(listing[0]), text)
        return cls(role, text, listings > 0)

    @property
    def typed(self) -> str:
        return self.text.strip() if self.has_listing else self.text


def read_messages(value: Any) -> list[Message]:
    if not isinstance(value, list):
        raise BadInputError(f"messages is {reprlib.repr(value)}; send a list of messages.")
    return [_message(f"messages[{index}]", fields) for index, fields in enumerate(value)]


def _message(name: str, fields: Any) -> Message:
    if not isinstance(fields, dict) or (role := fields.get("role")) not in _ROLES:
        raise BadInputError(
            f"{name} is {reprlib.repr(fields)}; send objects with a role and content. "
            f"The roles are {', '.join(_ROLES)}."
        )
    content = fields.get("content")
    if content is None and role != "user":
        content = ""
    if not isinstance(content, str | list):
        raise BadInputError(f"{name} has the content {reprlib.repr(content)}; send text as its content.")
    text = content if isinstance(content, str) else "\n".join(_text(name, part) for part in content)
    return Message.of(role, "" if role == "assistant" and fields.get("refusal") else text)


def _text(name: str, part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "text" and isinstance(text := part.get("text"), str):
        return text
    if kind == "refusal":
        return ""
    raise BadInputError(f"{name} holds {reprlib.repr(part)}; the model reads only parts of the type text.")
