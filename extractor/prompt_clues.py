"""What the prompt tells about the text that follows it: its echo, its labels and its passages."""

from functools import cached_property
from itertools import islice

import regex

from extractor.delimiters import Delimiter, Kind
from extractor.grammar import Grammar
from extractor.markers import SPECIAL_TOKEN
from extractor.patterns import BLANK, BLANKS, VISIBLE, Pattern
from extractor.text_buffer import Hit, TextBuffer, Waiting

_NOISE = Pattern(f"(?:{BLANK}|{SPECIAL_TOKEN}){{1,64}}")
_PIECE = regex.compile(rf"{SPECIAL_TOKEN}|(\w{{1,8}}|{VISIBLE})")
_LABEL = regex.compile(r"^(?:#{1,6} ?)?(\p{Lu}\p{L}{0,15}(?: \p{L}{1,16})?:)", regex.MULTILINE)
_LAST_LABEL = regex.compile(f"(?r){_LABEL.pattern}", regex.MULTILINE)
_LAST_LINES = regex.compile(r"(?r)^[^\n]+", regex.MULTILINE)
_PREFILL = regex.compile(rf"""(?:{BLANK}|[*_:]|{SPECIAL_TOKEN})*(["']?)""")

_TAIL = 2048  # how much of a prompt's end is searched for its last lines
_CONTEXT = 12  # visible characters on each side of a delimiter that show it to be copied
_MID_SENTENCE = regex.compile(r"(?r) \p{Ll}+[,:]? \p{Lu}")
_CONTEXT_END = regex.compile(r"""[\n."”]""")


def skip_noise(buffer: TextBuffer, position: int) -> Waiting[int]:
    """Past white space and special tokens."""
    while hit := (yield from buffer.match(_NOISE, position)):
        position = hit.end
    return position


def labels_of(prompt: str) -> list[str]:
    """The labels with which another round of this prompt would begin: its first, and its question's."""
    first = _LABEL.match(prompt.lstrip())
    # A label that ends the prompt is the answer's.
    last = _LAST_LABEL.search(prompt, max(0, len(prompt) - _TAIL), max(0, len(prompt.rstrip()) - 1))
    return [label[1] for label in (first, last) if label]


class PromptClues:
    def __init__(self, text: str, grammar: Grammar) -> None:
        self.text = text
        self.grammar = grammar
        # The delimiter that the prompt ends in, and the quotation mark of a JSON string that it opened.
        self.last_delimiter: Delimiter | None = None
        self.open_quote = ""
        for found in grammar.openers.compiled.finditer(text, max(0, len(text) - 256)) if text else ():
            delimiter = grammar.delimiters[found.lastgroup or ""]
            rest = _PREFILL.fullmatch(text, found.end())
            if rest and (not rest[1] or delimiter.kind is Kind.FIELD):
                self.last_delimiter, self.open_quote = delimiter, rest[1]

    @cached_property
    def open_reasoning(self) -> str:
        """The opener of the reasoning that the prompt ends in, or ""."""
        # Only a tag that begins a line or ends the prompt: "reason inside <think> tags" opens nothing.
        last_mark = self.grammar.markers.last_mark
        tag = self.text and last_mark.compiled.search(self.text, max(0, len(self.text) - _TAIL))
        if not tag or not tag[1]:
            return ""
        rest = self.text[tag.end() :].removeprefix("<|message|>")
        begins_line = self.text[: tag.start()][-1:] in ("", "\n", ">")
        return tag[1] if not rest.strip() or (rest[0] == "\n" and begins_line) else ""

    def skip_echo(self, buffer: TextBuffer) -> Waiting[int]:
        """Where the echo ends, or 0. It is the whole prompt or, before a delimiter, its last lines."""
        whole = self.text.strip(BLANKS)
        if not whole:
            return 0
        position = yield from skip_noise(buffer, 0)
        if (yield from buffer.expect(whole, position)):
            return position + len(whole)
        starts = [0]
        if self.last_delimiter:
            lines = _LAST_LINES.finditer(self.text, max(0, len(self.text) - _TAIL))
            starts += sorted(line.start() for line in islice(lines, 4) if line.start())
        for start in starts:
            if end := (yield from self._loose_echo_end(buffer, position, start)):
                return end
        return 0

    def _loose_echo_end(self, buffer: TextBuffer, position: int, start: int) -> Waiting[int]:
        """Decoding changes white space and drops special tokens, so only the rest must agree."""
        end = 0
        for piece in filter(None, (found[1] for found in _PIECE.finditer(self.text, start))):
            position = yield from skip_noise(buffer, position)
            if not (yield from buffer.expect(piece, position)):
                return 0
            end = position = position + len(piece)
        return end

    def is_copied(self, buffer: TextBuffer, hit: Hit) -> Waiting[bool]:
        """Whether this delimiter, and the text around it, were copied from inside the prompt."""
        contexts, long_answers = self._inner_delimiters
        before = buffer.before(hit.start)
        after = contexts.get(_visible(before)[-_CONTEXT:])
        # "It says Answer: ..." gives a label in mid-sentence, so there the words after it are enough.
        reported = long_answers and _MID_SENTENCE.match(before + buffer.text(hit.start, hit.start + 1))
        if not after and not reported:
            return False
        following = yield from buffer.peek(hit.end, 4 * _CONTEXT)
        return bool(after and _visible(following).startswith(after)) or (
            bool(reported) and _first_words(following) in long_answers
        )

    @cached_property
    def _inner_delimiters(self) -> tuple[dict[str, str], set[str]]:
        """What follows each delimiter in the prompt, by what precedes it; and the longer of those."""
        contexts: dict[str, str] = {}
        for found in self.grammar.openers.compiled.finditer(self.text):
            start, end = found.span()
            before = _visible(self.text[max(0, start - 4 * _CONTEXT) : start])[-_CONTEXT:]
            after = _first_words(self.text[end : end + 4 * _CONTEXT])
            # The same words before different answers are the format of worked examples, not a passage.
            if before:
                contexts[before] = after if contexts.get(before, after) == after else ""
        return contexts, {after for after in contexts.values() if len(after) > _CONTEXT // 2}


def _first_words(text: str) -> str:
    return _visible(_CONTEXT_END.split(text.lstrip(), 1)[0])[:_CONTEXT]


def _visible(text: str) -> str:
    return "".join(text.split())
