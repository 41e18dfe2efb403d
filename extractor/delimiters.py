"""Reads a delimiter's kind from how it is written, and spells it as a pattern that forgives its form."""

import unicodedata
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

import regex

from extractor import latex
from extractor.markers import BOX
from extractor.patterns import BLANKS, END
from extractor.result import RAGExtractorError


class Kind(Enum):
    LABEL = "Answer:"  # the answer runs on, over lines
    PHRASE = "the answer is"  # the answer is the rest of the sentence
    PAIR = "<answer>...</answer>"  # the answer runs to the closer
    BRACKET = "\\boxed{...}"  # the answer runs to the matching bracket
    FIELD = '"answer":'  # the answer is a JSON value


@dataclass(frozen=True)
class Delimiter:
    kind: Kind
    opener: str
    closer: str = ""
    must_close: bool = False  # without its closer, the answer was cut off

    @property
    def is_open_ended(self) -> bool:
        return not self.closer


BRACKETS = {"{": "}", "[": "]", "(": ")"}

_FIELD = regex.compile(r"""\{?\s*["']([^"']+)["']\s*:\s*(?:"|"?\.\.\."?\s*\}?)?""")
_TAG = regex.compile(r"<([\w-]+)>")
_PAIR = regex.compile(r"(.+?)(?:\.\.\.|…)(.+)", regex.DOTALL)

_GAP = r"[\x00\s\u00ad\u200b-\u200d\u2060\ufeff]{0,3}"  # inside a word
_WIDE_GAP = r"[\x00\s\u00ad\u200b-\u200d\u2060\ufeff*_`~\\]{0,16}"  # between words, and before a colon
# "The answer is based on ..." talks about the answer without giving it.
_PROSE = (
    r"(?! (?i:not|based|given|supported|derived|obtained|found|calculated|determined|consistent|because"
    r"|(?:indeed |in)?correct|wrong)[ ,.])"
)
_QUALIFIER = r"(?:(?:correct|final|best|closest) )?"  # "the answer is" finds "the correct answer is"
_COPULAS = ("是", "为", "為", "は", "है", "हैं")  # as "is" ends "the answer is"
_OTHER_WIDTH = {unicodedata.normalize("NFKC", chr(code)): chr(code) for code in range(0xFF01, 0xFF9E)}


@lru_cache(maxsize=1024)
def parse_delimiter(written: str) -> Delimiter:
    text = written.strip(BLANKS)
    if field := _FIELD.fullmatch(text):
        return Delimiter(Kind.FIELD, f'"{field[1]}":', '"', must_close=True)
    if pair := _PAIR.fullmatch(text):
        opener, closer = pair[1].strip(BLANKS), pair[2].strip(BLANKS)
        kind = Kind.BRACKET if BRACKETS.get(opener[-1]) == closer else Kind.PAIR
        return Delimiter(kind, opener, closer, must_close=True)
    if text.startswith(("...", "…")):
        raise RAGExtractorError(f'The delimiter {written!r} has no opener; write a pair as "<a>...</a>".')
    if tag := _TAG.fullmatch(text):
        # A lone tag may be a marker that never closes.
        return Delimiter(Kind.PAIR, text, f"</{tag[1]}>")
    if text[-1] in BRACKETS:
        return Delimiter(Kind.BRACKET, text, BRACKETS[text[-1]], must_close=True)
    if regex.search(r"\w", text):
        text = text.replace("**", "").strip(BLANKS)  # Markdown is forgiven, so it is not demanded
    is_phrase = (_has_case(text[-1]) and " " in text) or text.endswith(_COPULAS)
    return Delimiter(Kind.PHRASE if is_phrase else Kind.LABEL, text)


def opener_pattern(delimiter: Delimiter, alone: bool) -> str:
    """`alone` says that the contract has no other delimiter."""
    opener = delimiter.opener
    if delimiter.kind is Kind.FIELD:
        return rf"""["']{spell(opener[1:-2])}["']\s{{0,16}}[:：]"""
    if delimiter.kind is Kind.PAIR:
        # "in <answer> tags" and "<answer> and </answer>" are about the format.
        return rf"{spell(opener)}(?! tags?[ .,]| (?:and|\.\.\.) <)"
    if opener == "####" and not alone:
        # GSM8K's mark is also a Markdown heading, so among others it counts only before a number.
        return rf"####(?=[ \t]{{0,4}}[-$]{{0,2}}\d[\d,./]{{0,32}}[ \t]{{0,4}}(?:[\r\n<]|{END}))"
    if delimiter.kind is Kind.PHRASE and _has_case(opener[-1]):
        head, _, tail = opener.partition(" answer ")
        words = f"{spell(head)}{_WIDE_GAP}{_QUALIFIER}{spell(f'answer {tail}')}" if tail else spell(opener)
        return rf"{words}(?![\p{{L}}\d'’]){_PROSE}"
    if len(opener) > 2 and opener[-1] in ":：":
        # As a Markdown heading, a label needs no colon.
        heading = r"(?<=(?:#[ ]|\*\*)(?:\p{L}{1,12} ){0,4}\p{L}{1,12})\*{0,2}[ \t\r]{0,4}(?=\n)"
        return rf"{spell(opener[:-1])}(?:{latex.BEFORE_COLON}{_WIDE_GAP}[:：]|{heading})"
    return spell(opener) + (r"(?![\p{Ll}\p{Lu}])" if _has_case(opener[-1]) else "")


def spell(text: str) -> str:
    """A pattern for `text` in any case or width, and with stray white space anywhere in it."""
    if text in BOX:
        return regex.escape(text)  # one token, so it has one spelling
    words = unicodedata.normalize("NFKC", text).split() or [text]
    first = words[0][0]
    source = _WIDE_GAP.join(_GAP.join(map(_forms, word)) for word in words)
    if not _has_case(first):
        return source
    # Not inside a word, unless a capital shows where the delimiter begins: "ParisAnswer:".
    boundary = r"(?<![\p{Ll}\p{Lu}].)" if len(text) < 4 else r"(?<![\p{Ll}\p{Lu}]\p{Ll}|\p{Lu}\p{Lu})"
    return _forms(first) + boundary + source.removeprefix(_forms(first))


def _has_case(character: str) -> bool:
    return character.islower() or character.isupper()


def _forms(character: str) -> str:
    forms = {character, character.lower(), character.upper()}
    forms |= {_OTHER_WIDTH.get(form, form) for form in forms}
    forms |= {unicodedata.normalize("NFD", form) for form in forms}
    escaped = [regex.escape(form) for form in sorted(forms)]
    return f"[{''.join(escaped)}]" if all(len(form) == 1 for form in forms) else f"(?:{'|'.join(escaped)})"
