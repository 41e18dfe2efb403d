"""One message's text -> its question and its passages, without the instructions around them."""

import re
from typing import NamedTuple

from rag_pipeline.conversation import instructions
from rag_pipeline.conversation.attachments import find_attachments
from rag_pipeline.conversation.instructions import REACH
from rag_pipeline.conversation.joined import split_passages
from rag_pipeline.conversation.passage import Passage, Span, stripped
from rag_pipeline.conversation.tags import find_elements
from rag_pipeline.conversation.words import is_question

LONGEST_QUESTION = 1000  # characters


def _label(names: str) -> str:
    """A name and a colon, at the start of a line or a sentence; or the name alone, as a heading."""
    return (
        rf"(?:(?:^[ \t]{{0,32}}+|(?<=[.!?\]] ))[#*]{{0,6}} ?(?i:{names})\*{{0,2}} ?[:：]\*{{0,2}}"
        rf"|^[ \t]{{0,32}}+#{{1,6}} (?i:{names})[ \t\r]*$)"
    )


_QUESTION_LABEL = re.compile(
    "(?m)" + _label(r"(?:(?:the |my )?user(?:'s)? |my )?(?:question|query)|q|frage|pregunta|问题")
)
_PASSAGES_LABEL = re.compile(
    "(?m)"
    + _label(
        r"(?:(?:relevant|retrieved|provided|reference|new) )?(?:contexts?(?: information)?|documents?"
        r"|passages?"
        r"|sources|notes|background|information|knowledge(?: base)?|search results|excerpts|facts"
        r"|text|article"
        r"|kontext|contexto|contexte)"
    )
)
_ANSWER_CUE = re.compile(r"(?:(?<=\s)\w+ )?(?:Answer|Antwort|Respuesta|Réponse)[:：]\s*(?:\[/INST\]\s*)?\Z")
_RULE = re.compile(r"(?m)^[ \t]{0,32}+([-=~]{3,}+|\"\"\"|```)[ \t\r]*$")
_PARAGRAPH = re.compile(r"\S[^\n]*+(?:\n[ \t\r]*+\S[^\n]*+)*+")
_LINE = re.compile(r"\S[^\n]*")
_INTRODUCED = re.compile(r"(?i)(?:question|query)\b[^:\n]{0,80}:\s+(?=\S)")


class Parts(NamedTuple):
    question: str  # empty where none was found
    passages: list[Passage]
    is_marked: bool  # a tag, a label or an instruction says that there are passages


def take_apart(text: str, has_question: bool) -> Parts:
    question, position = "", 0
    tagged: list[Passage] = []
    gaps: list[Span] = []
    if files := find_attachments(text):
        gaps, tagged, position = [(0, files.start)], files.passages, files.end
    elements = [] if files else find_elements(text)
    for element in elements:
        gaps.append((position, element.opener.start()))
        position = element.closer.end()
        if element.is_question:
            question = element.content
        else:
            tagged += element.passages()
    gaps.append((position, len(text)))
    is_tagged = is_marked = bool(files) or not all(element.is_question for element in elements)
    if has_question and not question:
        question, gaps = _without_question(text, gaps, is_tagged)
    elif text[position:].strip() == question:  # a template was put before the message, and repeats it
        gaps.pop()
    for start, end in gaps:
        if not (is_tagged and instructions.is_preamble(text, start, end)):
            start, end, is_announced = _passages_span(text, start, end)
            tagged += split_passages(text, start, end)
            is_marked |= is_announced
    return Parts(question, sorted(tagged, key=lambda passage: passage.start), is_marked)


def _without_question(text: str, gaps: list[Span], is_tagged: bool) -> tuple[str, list[Span]]:
    """The question stands before all the passages or after them, so only two gaps may hold it."""
    for find in (_labelled_first, _labelled_last, *([_typed] if is_tagged else []), _bare_last, _bare_first):
        for index in dict.fromkeys((len(gaps) - 1, 0)):
            start, end = gaps[index]
            if found := find(text, start, end):
                question, before, after = found
                return question, [*gaps[:index], (start, before), (after, end), *gaps[index + 1 :]]
    return "", gaps


_Found = tuple[str, int, int] | None  # the question, and the span that it takes with its label


def _labelled_first(text: str, start: int, end: int) -> _Found:
    label = _QUESTION_LABEL.search(text, start, min(end, start + REACH))
    if not label or _PASSAGES_LABEL.search(text, start, label.start()):
        return None
    passages = _PASSAGES_LABEL.search(text, label.end(), min(end, label.end() + LONGEST_QUESTION))
    if not passages or not instructions.is_preamble(text, start, label.start()):
        return None
    question = _question_in(text, label.end(), passages.start())
    return (question, label.start(), passages.start()) if question else None


def _labelled_last(text: str, start: int, end: int) -> _Found:
    labels = list(_QUESTION_LABEL.finditer(text, max(start, end - REACH), end))
    question = labels and _question_in(text, labels[-1].end(), end)
    return (question, labels[-1].start(), end) if question else None


def _question_in(text: str, start: int, end: int) -> str:
    """The one paragraph after a label. With more, as in a passage of questions and answers, it is none."""
    if not (first := _LINE.search(text, start, end)):
        return ""
    question = text[start : instructions.before_instructions(text, first.end(), end)]
    question = _ANSWER_CUE.sub("", question[: 2 * LONGEST_QUESTION]).strip()
    is_answered = re.search(r"\n\s*(?i:a|answer|options|choices):", question)
    is_one = _PARAGRAPH.fullmatch(question) and len(question) <= LONGEST_QUESTION
    return question if is_one and not is_answered else ""


def _typed(text: str, start: int, end: int) -> _Found:
    """What follows the closing tag is the person's own message, though it may not look like a question."""
    typed = text[start:end].strip()
    is_own = (
        end == len(text) and 0 < len(typed) <= LONGEST_QUESTION and not instructions.is_instruction(typed)
    )
    return (
        (typed, start, end) if is_own and instructions.after_instructions(text, start, end) == start else None
    )


def _bare_last(text: str, start: int, end: int) -> _Found:
    """The last line, if it asks or an instruction leads to it; or else that line's last sentence."""
    lowest = max(start, end - REACH)
    lines = [line.span() for line in _LINE.finditer(text, lowest, end)]
    while lines:
        a, b = lines.pop()
        *earlier, (last, _) = instructions.sentences(text, a, b)
        introduced = _INTRODUCED.search(text, last, b)
        if introduced and instructions.is_instruction(text[last : introduced.end()]):
            return text[introduced.end() : b].strip(), last, end
        if text[a:b].rstrip().endswith(("?", "？")) or not instructions.is_instruction(text[a:b]):
            break
    else:
        return None
    led_to = lines and lines[-1][0] > start + 1 and _leads_to_question(text, start, *lines[-1])
    if b - a <= LONGEST_QUESTION // 4 and (led_to or (not earlier and is_question(text[a:b]))):
        return text[a:b].strip(), a, end
    is_asked = text[last:b].rstrip().endswith(("?", "？")) and b - last <= LONGEST_QUESTION
    return (text[last:b].strip(), last, end) if is_asked else None


def _leads_to_question(text: str, start: int, line_start: int, line_end: int) -> bool:
    line = text[line_start:line_end]
    is_after_passages = not instructions.is_preamble(text, start, line_start)
    return is_after_passages and instructions.is_instruction(line) and bool(re.search("question|query", line))


def _bare_first(text: str, start: int, end: int) -> _Found:
    line = _LINE.search(text, instructions.after_instructions(text, start, end), end)
    if not line or len(line[0]) > LONGEST_QUESTION // 4:
        return None
    label = _QUESTION_LABEL.match(text, line.start(), line.end())
    question = text[label.end() if label else line.start() : line.end()].strip()
    is_answered = re.match(r"\s*(?i:a|answer):", text[line.end() : line.end() + 32])
    return (question, *line.span()) if (label or is_question(question)) and not is_answered else None


def _passages_span(text: str, start: int, end: int) -> tuple[int, int, bool]:
    """The span between the instructions, and whether they announce passages."""
    start, end = stripped(text, start, end)
    head, reach = start, min(end, start + REACH)
    label, rule = _PASSAGES_LABEL.search(text, start, reach), _RULE.search(text, start, reach)
    marks = sorted(filter(None, (label, rule)), key=re.Match.start)
    mark = marks[0] if marks and _is_all_preamble(text, start, marks[0].start()) else None
    if mark:
        start, _ = stripped(text, mark.end(), end)
        if opening := (rule if mark is rule else _RULE.match(text, start, end)):
            start = opening.end()
            closing = text.rfind("\n" + opening[0].rstrip(), start, end)
            if closing >= 0 and instructions.is_preamble(text, closing, end):
                end = closing
    else:
        start = instructions.after_instructions(text, start, end)
    last = instructions.before_instructions(text, start, end)
    is_named = instructions.names_passages(text[head:start] + text[last:end])
    if mark:
        return start, last, is_named or mark is label
    has_place = bool(text[start:last].strip()) or instructions.introduces_passages(text[head:start])
    return start, last, is_named and has_place


def _is_all_preamble(text: str, start: int, end: int) -> bool:
    """A label inside the first passage must not make that passage's beginning a part of the instructions."""
    rest = text[instructions.after_instructions(text, start, end) : end].strip()
    paragraphs = [paragraph.span() for paragraph in _PARAGRAPH.finditer(text, start, end)]
    return not rest or all(instructions.is_preamble(text, *paragraph) for paragraph in paragraphs)
