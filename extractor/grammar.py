"""The patterns that one contract needs, built once and shared by every text."""

from functools import lru_cache

import regex

from extractor import citations, latex, reasons
from extractor.delimiters import Delimiter, Kind, opener_pattern, parse_delimiter, spell
from extractor.markers import END_TOKEN, FILLER_TOKEN, STRIPPED_MARK, Markers
from extractor.patterns import END, Choice, Pattern, any_of, named

# Words that belong to the delimiter after them: "So the final answer is".
_LEAD_WORD = r"(?i:so|thus|hence|therefore|the|my|final|correct|short),?[ ]"
_LEAD_IN = rf"(?:[#*]{{1,6}} ?)?{latex.LEAD_IN}(?:{_LEAD_WORD}){{0,4}}"
# Within a line it begins with a capital. A pattern that began at every space would be five times slower.
_LEAD_IN_START = r"(?:\n|(?=[#*$\\STHMFC])(?<=[ ]))"
_LINE_START = r"\n[ \t]{0,8}(?:#{1,6} ?)?\*{0,2}"
_ASIDE = r"(?i:explanation|reasoning|rationale|justification|thought|observation)\*{0,2}:"
_SOURCES = r"(?i:sources|references|citations)"
# A list of sources: under a label or a heading, perhaps below a rule, or within the line after a sentence.
_SOURCE_LIST = (
    r"\n(?:---\s{1,4})?[ \t]{0,8}(?:#{1,6} ?)?\*{0,2}(?i:source|reference|citation)"
    rf"(?:[sS]?\*{{0,2}}[:：]|(?<=[#*] ?\w{{6,9}})[sS]?\*{{0,2}}[ \r]{{0,2}}(?:\n|{END}))"
    r"| (?:SOURCES?|(?<=[.\]] )(?:Sources?|References|Citations)):"
)

_ABBREVIATION = (
    r"(?<![\p{L}\d])(?:\p{Lu}|\p{L}\.\p{L}|Mrs?|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|Inc|Ltd|Co|Corp|Bros|Gen|Rev"
    r"|vs?|etc|approx|ca?|Vol|Ph\.D)\."
)
_NEW_SENTENCE = r"[ ]{0,2}(?:The|This|That|These|There|It|I|We|In|If|So|Thus|Therefore|However|Note|Wait)[ ,]"
_SENTENCE_END = any_of(
    [
        rf"""[ \t](?<=\.[*_"”)\ue204\ue206]{{0,3}}.)(?:(?<!(?:{_ABBREVIATION}|\.\.).)|(?={_NEW_SENTENCE}))""",
        r"(?:です)?[。｡।॥](?![\[【])|．(?!\d)|[！？]|，(?:因为|因為|所以|但)",
        r"\n(?<![:,\[][ \r]{0,2}\n)",
        # A clause that explains the answer.
        r" (?:because|which is) |, (?:because|since|as|so|but|which|where|there) ",
    ]
)
_BLANK_LINE = r"\n[ \t\r]{0,8}\n"
_JSON_ESCAPE = (
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"""|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\["'\\/bfnrt]"""
)


class Grammar:
    """Each pattern names what it matched. `d0`, `d1`, ... are the delimiters; the other names are:

    delimiter any one of them; `led_in` is one with the words or Markdown that lead up to it
    final     the text is over: an end token, or a white-space stop inside an answer
    run_on    another question or turn begins
    done      the answer is complete, and the text goes on
    aside     the same, where an explanation or a list of sources follows under a label of its own
    think     a reasoning block opens; `thought` is its closer
    filler    a token that is no part of the answer
    citation  what may begin a citation marker; `reason` is what may begin a reason for the answer
    """

    def __init__(
        self,
        delimiters: tuple[str, ...],
        blank_stops: tuple[str, ...],
        run_on: tuple[str, ...],
        pick: str,
        markers: Markers,
    ) -> None:
        self.markers = markers
        turn = markers.turn
        parsed = sorted(dict.fromkeys(map(parse_delimiter, delimiters)), key=lambda d: -len(d.opener))
        self.delimiters = {f"d{index}": delimiter for index, delimiter in enumerate(parsed)}
        openers = {name: opener_pattern(d, len(parsed) == 1) for name, d in self.delimiters.items()}
        label = any_of(_label(text) for text in run_on)
        # Models that cannot write a newline run on within the line.
        inline = r"|Q(?<=[ ]Q)uestion:" if "Question:" in run_on else ""
        next_question = f"{_LINE_START}{label}{inline}"
        final = END_TOKEN + "".join(
            "|" + regex.escape(stop).replace("\\\n", r"\r?\n") for stop in blank_stops
        )
        blocks = {"think": markers.opener, "thought": markers.closer}

        self.openers = named(**openers)
        self.before_answer = Choice(self.openers, named(**blocks, final=END_TOKEN), STRIPPED_MARK)
        self.after_answer = Choice(
            self.openers, named(**blocks, final=final, run_on=f"{turn}|{next_question}"), STRIPPED_MARK
        )
        no_answer_begins = named(
            **blocks,
            final=END_TOKEN,
            run_on=rf"{turn}|(?:#{{1,6}} ?)?\*{{0,2}}{label}",
            aside=rf"\*{{0,2}}(?:{_ASIDE}|{_SOURCES}\*{{0,2}}:)",
            filler=FILLER_TOKEN,
        )
        self.answer_start = Choice(named(led_in=_LEAD_IN + any_of(openers.values())), no_answer_begins)

        self._always = {"final": final, "run_on": turn, "filler": FILLER_TOKEN}
        # A phrase or a box may stand inside an answer, unless it is taken as a correction.
        inner = (Kind.PHRASE, Kind.BRACKET) if pick == "first" else ()
        another = any_of(openers[name] for name, d in self.delimiters.items() if d.kind not in inner)
        open_ended = self._always | {"run_on": f"{turn}|{next_question}"}
        aside = f"{_LINE_START}{_ASIDE}|{_SOURCE_LIST}"
        # A stream that flows would hold back each last "a".
        stripped = [STRIPPED_MARK] * (pick == "last")
        cited = {"citation": citations.MAY_BEGIN}

        delimiter, led_in = named(delimiter=another), named(led_in=_LEAD_IN_START + _LEAD_IN + another)

        def ending_at(done: str) -> Choice:
            ends = named(**blocks, **open_ended, aside=aside, **cited, done=done, reason=reasons.MAY_BEGIN)
            return Choice(delimiter, ends, *stripped, led_in)

        self.whole_end = named(think=markers.opener, **open_ended, aside=_SOURCE_LIST, **cited)
        self.label_end = ending_at("")
        self.sentence_end = ending_at(_SENTENCE_END)
        self.paragraph_end = ending_at(_BLANK_LINE)
        self.scalar_end = named(**self._always, close=r"[,}\r\n]")
        self.string_end = {
            quote: named(**cited, escape=_JSON_ESCAPE, close=quote, **self._always) for quote in ("'", '"')
        }
        self.nested_end = named(**self._always, escaped=r"\\.", quote='"', open=r"[\[{]", close=r"[\]}]")
        self.paired_end = {d: self._paired_end(d, openers[name]) for name, d in self.delimiters.items()}

    def _paired_end(self, delimiter: Delimiter, opener: str) -> Pattern | Choice:
        if delimiter.kind is Kind.BRACKET:
            brackets = {"open": regex.escape(delimiter.opener[-1]), "close": regex.escape(delimiter.closer)}
            return named(**self._always, escaped=r"\\[\\{}]", **brackets, citation=citations.HIDDEN_MAY_BEGIN)
        closer = delimiter.closer and spell(delimiter.closer)
        return Choice(named(close=closer, reopen=opener), named(**self._always, citation=citations.MAY_BEGIN))


def _label(text: str) -> str:
    word = regex.escape(text.strip().removesuffix(":"))
    return rf"(?i:{word})(?: ?\d{{1,3}})?\*{{0,2}}[:：]" if text.strip().endswith(":") else word


grammar_for = lru_cache(maxsize=128)(Grammar)
