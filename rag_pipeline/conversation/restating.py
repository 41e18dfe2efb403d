"""Before they search, chat clients ask the model to restate the last question so that it stands alone."""

import re

from rag_pipeline.conversation.messages import Message

_REACH = 1000  # characters, in which a prompt names its task
_TASK = re.compile(
    r"(?i)\b(?:rephrase|rewrite|(?:re)?formulate|condense)\b[^.\n]{0,120}\bstand-?alone (?:question|query)"
    r"|\bgenerat(?:e|ing) (?:an? )?search quer(?:y|ies)"
)
_CHAT = re.compile(r"(?i)\b(?:conversation|chat history)\b")
_HISTORY = re.compile(r"(?im)^[ \t]{0,32}(?:#{0,6} ?chat history:\s*)?(?:<chat[ _]history>|chat history:)")
_END = re.compile(r"(?i)(?:</chat_history>|<?stand-?alone (?:question|query)[:>])\Z")
_SPEAKER = re.compile(
    r"(?im)^[ \t]{0,32}(?:(?P<user>(?:user|human|follow.up (?:input|question)):|<follow up message>)"
    r"|(?P<assistant>(?:assistant|ai):)|(?:system|tool):)"
)


def chat_to_restate(messages: list[Message]) -> list[Message] | None:
    """The chat whose last question is to be restated, or None where the messages ask something else."""
    first, last = messages[0], messages[-1]
    if last.role != "user":
        return None
    text = last.text.strip()
    end = _END.search(text, max(0, len(text) - 32))
    if end and _names_task(text[:_REACH]) and (history := _HISTORY.search(text)):
        chat = _transcript(text[history.end() : end.start()])
    elif first.role in ("system", "developer") and _is_only_the_task(first.text):
        chat = messages[1:]
    elif _is_only_the_task(text):
        chat = messages[:-1]
    else:
        return None
    return chat if chat and chat[-1].role == "user" and chat[-1].text.strip() else None


def _names_task(text: str) -> bool:
    return bool(_TASK.search(text) and _CHAT.search(text))


def _is_only_the_task(text: str) -> bool:
    """One paragraph, with no label that a passage or a question could follow."""
    return (
        len(text) < _REACH and not re.search(r"\n\s*\n|\n[-=]{3}|[:?<]", text.strip()) and _names_task(text)
    )


def _transcript(text: str) -> list[Message]:
    speakers = list(_SPEAKER.finditer(text))
    ends = [*(speaker.start() for speaker in speakers[1:]), len(text)]
    return [
        Message.of(speaker.lastgroup or "system", text[speaker.end() : end].strip())
        for speaker, end in zip(speakers, ends, strict=False)
    ]
