"""The marks that models write around their text: special tokens, and the bounds of reasoning."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import regex

from extractor.patterns import BLANK, Pattern, any_of, named
from extractor.result import RAGExtractorError

BOX = "<|begin_of_box|>", "<|end_of_box|>"

_OPENS_REPLY = r"(?:begin_of_(?:box|solution)|START_(?:TEXT|RESPONSE))\|>"
END_TOKEN = r"</s>|<(?:seed:)?eos>|\[(?:EOS|SEP)\]|<[|｜]end[_▁]?of[_▁]?(?:text|sentence)[|｜]>"
TURN_TOKEN = (
    rf"<[|｜](?!{_OPENS_REPLY})[\w▁]{{1,32}}[|｜]>|<(?:(?:start|end)_of_turn|turn\||\|turn|eo[dpt])>"
    r"|\[(?:/?INST\]|EOT\]|\|endofturn\|\]|e~\[)"
)
FILLER_TOKEN = (
    rf"<(?:pad|s|bos|unk|sep|cls|mask|extra_id_\d{{1,3}})>|<\|{_OPENS_REPLY}|\[(?:PAD|CLS|BOS|UNK)\]"
    r"|\x1b\[(?:[\d;]{0,16}m|\?25[hl])"  # a console's colours and cursor
    r"|[\ue203\ue204\ue206]"  # around the words that a citation supports
)
SPECIAL_TOKEN = f"{END_TOKEN}|{TURN_TOKEN}|{FILLER_TOKEN}"


class Block(NamedTuple):
    """A format of reasoning, as two patterns. The closer reaches to where the reply begins."""

    opener: str
    closer: str


_TAG = r"(?:\w{1,16}:)?(?i:think(?:ing)?|thought|reasoning)(?::\w{1,24})?>"
_CHANNEL = r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>"
_FINAL_CHANNEL = rf"{_CHANNEL}final(?: ?<\|constrain\|>\w{{1,16}})?<\|message\|>"
_RESPONSE = r"<\|open\|>response<\|sep\|>"

# The formats that the reasoning parsers of vLLM and SGLang know. A chat template may write the opener, so a
# closer counts alone too. That is why none is a token that also ends a turn.
_BLOCKS = (
    Block(f"<{_TAG}", f"</{_TAG}"),  # DeepSeek, Qwen, GLM; with a namespace, MiniMax and Seed
    Block(rf"{_CHANNEL}(?:analysis|commentary)", _FINAL_CHANNEL),  # gpt-oss
    Block(r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    Block("◁think▷", "◁/think▷"),  # Kimi
    Block(r"<\|open\|>think<\|sep\|>", rf"<\|close\|>think<\|sep\|>(?:{_RESPONSE})?|{_RESPONSE}"),  # Kimi K3
    Block(r"<\|channel>(?:thought)?", r"<channel\|>"),  # Gemma
    Block(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    Block(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    Block(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThoughts
    Block(  # Inkling
        r"<\|content_thinking\|>", r"(?:<\|end_message\|>)?(?:<\|message_model\|>)?<\|content_text\|>"
    ),
)
# Thinking as consoles print it. A model never gets these in its prompt, though a passage may hold them.
_CONSOLE_BLOCKS = (
    Block(  # Ollama. The opener has a line to itself, perhaps after a token or a colour.
        r"Thinking(?<![^\n>mhl]Thinking)(?:\.\.\.|…)(?= ?[\r\n\x1b])", r"(?:\.\.\.|…) ?[Dd]one thinking\.?"
    ),
    Block(r"\[Start thinking\]", r"\[End thinking\]"),  # llama.cpp
)
# gpt-oss, with its tokens stripped. It is searched for apart: with the others, each "a" would try them all.
_STRIPPED = Block("assistant(?:analysis|commentary)", "assistantfinal")
STRIPPED_MARK = Pattern("assistant(?:(?:analysis|commentary)(?P<think>)|final(?P<thought>))")
# These are ordinary words, so they open reasoning only at the start of a text, and close only what they open.
_LEADING_BLOCKS = (
    Block(  # gpt-oss, with its tokens stripped
        r"""analysis(?=\n?[\p{L}\d"“*#$\\]| (?:We|The user|User|I|Let's|Need) )""", r"assistant\s?final"
    ),
    Block("Here(?: i|')s my thought process:", "Here(?: i|')s my response:"),  # Granite
    Block('<details type="reasoning"', "</details>"),  # Open WebUI
)
LEADING_OPENER = Pattern(any_of(block.opener for block in _LEADING_BLOCKS))


def parse_block(written: str) -> Block:
    """A contract's own format, such as "<plan>...</plan>"."""
    opener, _, closer = (part.strip() for part in written.replace("…", "...").partition("..."))
    if not (opener and closer) or opener == closer:
        raise RAGExtractorError(
            f'reasoning holds {written!r}; write an opener and a different closer, as in "<plan>...</plan>".'
        )
    return Block(regex.escape(opener), regex.escape(closer))


class Markers:
    """The built-in marks, with a contract's `reasoning` and a tokenizer's `special_tokens`."""

    def __init__(self, reasoning: tuple[str, ...], special_tokens: tuple[str, ...]) -> None:
        own = tuple(map(parse_block, reasoning))
        blocks, tagged = (*own, *_BLOCKS, *_CONSOLE_BLOCKS), (*own, *_BLOCKS, _STRIPPED)
        self.opener = any_of(block.opener for block in blocks)
        self.closer = any_of(block.closer for block in blocks)
        self._blocks = [
            (Pattern(b.opener), Pattern(b.closer)) for b in (*blocks, _STRIPPED, *_LEADING_BLOCKS)
        ]
        self.turn = "|".join([TURN_TOKEN, *self._unknown(special_tokens)])
        self.noise = named(blank=f"{BLANK}{{1,64}}", token=f"{END_TOKEN}|{self.turn}|{FILLER_TOKEN}")
        self.last_mark = Pattern(
            f"(?r)({any_of(b.opener for b in tagged)})|{any_of(b.closer for b in tagged)}"
        )

    def closer_of(self, opening: str) -> Pattern:
        """`opening` is an opener as it was written."""
        return next(closer for opener, closer in self._blocks if opener.compiled.match(opening, partial=True))

    def _unknown(self, tokens: Iterable[str]) -> list[str]:
        """Patterns for the tokens that have no meaning yet. A numbered family, often of hundreds, is one."""
        known = Pattern(f"{SPECIAL_TOKEN}|{self.opener}|{self.closer}")
        unknown = (regex.escape(token) for token in tokens if not known.compiled.fullmatch(token))
        return sorted({regex.sub(r"\d+", r"\\d{1,8}", source) for source in unknown})


markers_for = lru_cache(maxsize=32)(Markers)
