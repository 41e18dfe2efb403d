"""Tells a prompt's instructions from its passages, by what instructions speak of: answering."""

import re

from rag_pipeline.conversation.passage import Span, stripped

REACH = 8000  # characters from either end of a text. Instructions stand around the passages.

_SOURCES = (
    r"(?:contexts?|documents?|passages?|sources?|excerpts?|search results|information|notes|texts?|article)"
)
_TALK = (
    r"\b(?:answer(?:s|ing)?|respond|reply|question|cit(?:e|ations?)|concise(?:ly)?|briefly|make (?:\w+ )?up"
    r"|(?:your|the) response|user(?:'s)? query|the query|(?:n't|not) know|(?:prior|own|learned) knowledge"
    r"|clarification|the context|context information|(?:provided|given|retrieved|following|above"
    rf"|these) {_SOURCES}"
    rf"|{_SOURCES} (?:below|above|provided)|sentences?)\b"
)
_DIRECTS = (
    r"(?:please|use|using|only|always|never|do not|don't|avoid|if|when (?:you|answering|responding)|given"
    r"|based on|according to|keep|provide"
    r"|give|read|write|include|ensure|make|say|just|try|be|base|refer|consider|in your|you|your"
    r"|treat|ignore|rely|stick|cite|the assistant)\b"
)
_INSTRUCTION = re.compile(
    r"(?i)[-*#>\d.)\s]{0,12}(?:"
    rf"(?={_DIRECTS}).{{0,300}}?{_TALK}|(?:please |now,? )?(?:answer|respond|reply)\b(?!:)"
    r"|you(?: are|'re) (?:an?|the) .{0,80}?(?:assistant|expert|bot|agent|system|model|AI)\b"
    r"|(?:instructions?|task|guidelines|rules|(?:some )?rules to follow):"
    rf"|(?:here (?:is|are)|below (?:is|are)|the following (?:is|are)) .{{0,40}}?(?:{_SOURCES}|conversation"
    r"|question)"
    rf"|(?:the )?{_SOURCES} .{{0,40}}?(?:is|are) (?:below|as follows)|the user (?:has attached|asks)"
    r"|the assistant "
    r"|.{0,200}\bthe following context\b)"
)
# A passage may say these too, so they count only beside other instructions.
_MANNERS = re.compile(
    r"(?i)[-*\d.)\s]{0,8}(?:you(?: are|'re| will| must| should)|your (?:job|task|role|goal|name)"
    r"|be|act as|always|never|do not|don't|please|speak|talk|think)\b"
)
_INTRODUCES = re.compile(
    rf"(?im)\b(?:here (?:is|are)|the following) (?:\w{{1,16}} ){{0,3}}{_SOURCES}\b[^\n.:]{{0,40}}:[ \t\r]*$"
)
_FRAME = re.compile(r"""[-=*_#~"']{3,}|\[/?INST\]|</?s>""")
_CUE = re.compile(
    r"(?i)[#*<\s]{0,8}(?:(?:\w+ )?(?:answer|response)|A|assistant|output)[*\s]{0,4}[:>][*\s]{0,4}"
)
_WRAPS = r"(?=\n)(?<=[^\n]{59}[a-z,])\n(?=[ \t]{0,32}[a-z])"
_SENTENCE = re.compile(
    rf"""\S(?:[^\n.!?]|{_WRAPS}|(?<=\d)\.|\.{{3}}(?=["'])|[.!?](?!["')*]{{0,2}}(?:\s|$)))*+[.!?]?["')*]{{0,2}}"""
)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")


def sentences(text: str, start: int, end: int) -> list[Span]:
    return [sentence.span() for sentence in _SENTENCE.finditer(text, start, end)]


def is_instruction(sentence: str) -> bool:
    """A rule across the page counts too, and so does the cue for the answer."""
    sentence = sentence.strip().replace("\n", " ")
    directs = _INSTRUCTION.match(sentence) and not sentence.endswith("?")
    return bool(directs or _FRAME.fullmatch(sentence) or _CUE.fullmatch(sentence))


def names_passages(text: str) -> bool:
    return bool(re.search(rf"(?i)\b{_SOURCES}\b", text))


def introduces_passages(text: str) -> bool:
    """As "Here are the documents:" does, even where the retriever found none."""
    return bool(_INTRODUCES.search(text))


def is_preamble(text: str, start: int, end: int) -> bool:
    """Whether a span is blank, or mostly instructions, with their headings and examples."""
    if end - start > REACH:
        return False
    found = [text[a:b] for a, b in sentences(text, start, end) if text[a] != "#"]
    return 2 * sum(bool(is_instruction(one) or _MANNERS.match(one)) for one in found) >= len(found)


def after_instructions(text: str, start: int, end: int) -> int:
    first, reach = stripped(text, start, min(end, start + REACH))
    blank = _BLANK_LINE.search(text, first, reach)
    for a, b in sentences(text, first, reach):
        if is_instruction(text[a:b]):
            start = b
        elif (blank and a > blank.start()) or not _MANNERS.match(text, a, b):
            break
        elif blank and start > first:
            start = b
    return start


def before_instructions(text: str, start: int, end: int) -> int:
    """Only whole lines are taken off, since a passage's last sentence may speak of an answer too."""
    lowest = max(start, end - REACH)
    for a, b in reversed(sentences(text, lowest, end)):
        if not is_instruction(text[a:b]):
            break
        before = text[lowest:a].rstrip(" \t")
        if before.endswith("\n") or (not before and lowest == start):
            end = a
    return end
