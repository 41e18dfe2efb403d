"""A label written inside LaTeX, as in "$$\\text{Answer: } 42$$", and the bounds of its answer."""

import regex

from extractor.patterns import Pattern, named

_MATH = r"(?:\$\$?|\\[\[(])"
_COMMAND = r"\\[a-zA-Z]{1,12}\{ ?"
_TEXT_GROUP = regex.compile(r"\\(?!boxed|fbox)[a-zA-Z]+\{")
_SPACE = r"(?:[\s~&]|\\[ ,;:!\\]|\\q?quad)"

LEAD_IN = rf"(?:(?:{_MATH}\s{{0,4}})?(?:{_COMMAND}){{1,3}})?"
BEFORE_COLON = r"(?:\}(?<=\\\w{1,12}\{[^{}]{1,40}\}))?"  # "\text{Answer}:"
# Looks at the text before a label, from its end.
OPENING = regex.compile(
    rf"(?r)(?:(?:{_MATH}\s?)?(?:{_COMMAND})+|\\[\[(]\s*|(?<!\S)\$\$? ?(?<!\n\$\$ ))(?:\p{{L}}+,?(?: |\\ "
    rf"|~)){{0,5}}"
)
LABEL_IN_A_BOX = Pattern(
    rf"\s{{0,4}}(?:{_COMMAND}){{0,2}}(?i:(?:the )?(?:(?:final|correct)(?: |\\ "
    rf"|~))?answer(?: is(?=[ }}:])|\}}? ?:))"
)
GAP = Pattern(rf"(?:[}}:]|{_SPACE}){{1,32}}")
MATH_CLOSER = Pattern(r"\$\$|\$(?!\S)|\\[\])]")

_MATH_END = r"\\[\])]|\$\$|\$(?!\d)|\\end\{"
BOUNDS = named(
    filler=rf"(?:\.|\\[\\ ,;])(?=\s{{0,4}}(?:{_MATH_END}))",
    escaped=r"\\[\\{}$]|\$[^\s$.,;](?:[^$\n]{0,160}[^\s$\\])?\$(?![$\d])",  # or a formula within the answer
    open=r"\{|\\[\[(]",
    close=rf"\}}\.?|{_MATH_END}",
)


def opens_math(text: str) -> bool:
    return text.startswith(("$", "\\[", "\\("))


def open_groups(text: str) -> int:
    """How many groups such as "\\text{" are left open. Their closers are no part of the answer."""
    return max(0, len(_TEXT_GROUP.findall(text)) - text.count("}"))
