"""What a question asks for, as far as its English words show it."""

import re
from typing import Literal, NamedTuple

AnswerType = Literal["phrase", "yes_no", "list", "passage"]

_MOST_PARTS = 4
_AUXILIARY = (
    r"(?:(?:is|are|was|were|do|does|did|has|have|had|could|should|would|must)(?:n['’]?t)?"
    r"|am|can|can['’]?t|cannot|will|won['’]?t|shall|may|might)"
)
_WH = r"(?:who|whom|whose|what|which|when|where|why|how)"
_ASKS = rf"(?:{_WH}|{_AUXILIARY})\b"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.DOTALL)


# "Can you tell me who wrote it?" asks who, and not whether we can.
_COURTESY = _pattern(
    r"(?:(?:hi|hello|hey|please|so|ok|and)\b[,!. ]*)*"
    r"(?:(?:(?:can|could|would|will|do) (?:you|anyone|someone)|does (?:anyone|anybody)|(?:may|can|could) I) "
    rf"(?:please )?(?:(?:(?:tell|show|give) (?:me|us)|let me know|know|say|ask|remember) "
    rf"(?={_WH}|if|whether|the)"
    r"|(?=(?:list|name|explain|describe|summari[sz]e)\b)))?"
)
_OPENING_CLAUSE = _pattern(rf"(?!{_ASKS}).*[,.:;]\s+(?={_ASKS})|when (?!{_AUXILIARY}\b).*,\s+(?={_ASKS})")
_YES_NO = _pattern(rf"{_AUXILIARY}\s(?!is\b)|whether\s|true or false")
_CHOICE = _pattern(r"\sor\s(?!(?:not|no|false|more|less|fewer|later|earlier|above|below|so)\W*$)")
# "Can I pay by card or cheque?" may get yes. "Is it red or blue?" may not.
_OPEN_TO_BOTH = _pattern(r"(?:can|could|may)\b|(?:is|are|was|were) there\b|.*\b(?:any|either|ever)\b")
_STEPS = _pattern(
    r"how (?:to|(?:do|can|should|would|could|does|might) (?:I|you|we|one|someone|a user|users))\b"
    r"(?! (?:say|spell|pronounce)\b)"
    r"|(?:what|which) (?:are|is|were) the (?:\w+ )?(?:steps|procedure|instructions|way) (?:to|for|of|in)\b"
    r"|what (?:steps|(?:do|should|can|must) (?:I|we|you) do)\b|(?:steps|instructions) (?:to|for)\b"
    r"|(?:I|we)(?: (?:want|need|would like)|['’]d like) to (?!(?:know|ask|find out|learn|understand)\b)"
)
_EXPLANATION = _pattern(
    r"why\b|how (?:come|do|does|can|could|should|would)\b|explain\b|describe\b|summari[sz]e\b"
    r"|tell (?:me|us) (?:more )?about\b"
    r"|(?:what(?: is| are| was|['’]?s) )?(?:the )?(?:\w+ )?differences? between\b|what happens\b"
    r"|what (?:is|are|was|were) the (?:\w+ )?reasons?\b|for what reasons?\b"
)
_COUNT = r"(?:two|three|four|five|six|seven|eight|nine|ten|[2-9])"
_PLURAL = r"(?!(?:is|was|has|does|its|this|his|series|species|news|us|consists)\b)[a-z-]+[^\Wsui]s\b(?!['’])"
_FIGURES = _pattern(
    r".*\b(?:respective(?:ly)?|for each|chronological)\b"
    r"|(?:what|how much|how many)\b(?!.*\b(?:between|change|increase|decrease|difference|average|sum)\b)"
    r".*\b(?:in|for|of|at) (?:\w+,? ){0,4}(?:19|20)\d\d,? and (?:\w+,? ){0,3}(?:19|20)\d\d\b"
)
_SEVERAL = _pattern(
    rf"(?:list|enumerate)\b|(?:name|identify|give) (?:all|the {_COUNT}|{_COUNT})\b"
    rf"|(?:what|which|who) (?:are|were) (?!.*\b(?:called|named|known as)\b|.* (?:to|from|of|by|with)\W*$)"
    rf"|(?:(?:in|for|from|to|on|of|during) )?(?:what|which) "
    rf"(?:{_COUNT} |(?!(?:type|kind|sort) )(?:\w+ ){{0,2}}{_PLURAL} (?:{_AUXILIARY}|of)\b)"
    rf"|which {_PLURAL} "
    r"|what (?:is|was) the (?:\w+,? ){1,3}and (?:the )?(?:\w+ ){1,2}(?:of|for)\b"
    r"|what\b.*\b(?:consists? of|comprises?|comprised of|made up of|includes?)\W*$"
)
# Such a question wants names, whatever else its words suggest.
_KINDS = _pattern(
    rf"(?:list|enumerate|name|which|(?:in|for) which)\b"
    rf"|.*\b(?:the {_COUNT} \w|consists? of|compris|ma\w+ up\b"
    r"|(?:components|types|kinds|categories|items|segments|regions|areas|classes|parts|elements|forms)\b)"
)
_THINGS = _pattern(rf"(?:what|which) (?:\w+ )?({_PLURAL}) {_AUXILIARY}\b")
_COMPARES = _pattern(r"\b(?:than|over|under|above|below|before|after|least|most|exceeds?)\s+\W?\d|\w{3}est\b")
_NEXT_QUESTION = _pattern(rf"(?<=\?)\s+(?:and |also,? )?(?={_ASKS})|[,;]?\s+and(?: also)?,?\s+(?={_WH}\b)")
_LINK = _pattern(r"\b(?:links?|urls?|uri|web ?(?:site|page|address)|hyperlink|download)\b")
_NAMES_LINK = _pattern(
    r"\b(?:what|which|where|give me)(?: is|['’]s)? (?:the )?(?:\w+ )?(?:link|url|web address)\b"
)
_COMMAND = _pattern(r"\b(?:commands?|syntax|(?:I|we|you) (?:run|type|enter))\b")
# With no noun after it, "what" does not say how many.
_OPEN_NUMBER = _pattern(rf"(?:what|who)(?:['’]s)? (?:{_AUXILIARY} (?!the\b)|comes?\b|in\b)")
_NEGATION = _pattern(r"\b(?:not|never|no|without|cannot|lacks?|except)\b|n['’]t\b")
_STATEMENT = re.compile(r"\n|\w\w[.!?:;]\s+\S")


class Asked(NamedTuple):
    question: str
    answer_type: AnswerType = "phrase"
    wants_steps: bool = False


def asked(text: str) -> list[Asked]:
    """One for each question that `text` holds."""
    parts = _NEXT_QUESTION.split(text.strip(), _MOST_PARTS - 1)
    if len(parts) == 1 or not re.match(_ASKS, _core(parts[0]), re.IGNORECASE):
        return [_typed(text)]
    if len(parts[0].split()) <= 2:  # "When and where was she born?"
        return [_typed(f"{parts[0]} {parts[1].partition(' ')[2]}"), *map(_typed, parts[1:])]
    if all(len(part.split()) > 2 for part in parts[1:]):
        return list(map(_typed, parts))
    if subject := re.search(rf"\s{_AUXILIARY}\s.*", parts[0], re.IGNORECASE):  # "When was it built, and why?"
        whole = (part if len(part.split()) > 2 else part.rstrip("? ") + subject[0] for part in parts[1:])
        return [_typed(parts[0]), *map(_typed, whole)]
    return [Asked(text, "list")]  # "Who built it, and when?"


def wants_figures(question: str) -> bool:
    """Several of them, such as one for each of two years."""
    return _FIGURES.match(_core(question)) is not None


def wants_names(question: str) -> bool:
    return _KINDS.match(_core(question)) is not None and not wants_figures(question)


def things_asked(question: str) -> str:
    """The "options" of "What options does it have?", or nothing."""
    return found[1] if (found := _THINGS.match(_core(question))) else ""


def may_want_several(question: str) -> bool:
    """Its words leave that to the passages: "What is in the box?", or two things joined by "and"."""
    return bool(_OPEN_NUMBER.match(_core(question))) or " and " in question


def names_table(question: str) -> bool:
    return re.search(r"\bthe table\b", question, re.IGNORECASE) is not None


def counts(question: str) -> bool:
    """Whether it says how many things it wants, or names two."""
    return re.search(rf"\b{_COUNT}\s[a-z]|\sand\s", question, re.IGNORECASE) is not None


def compares(question: str) -> bool:
    return _COMPARES.search(question) is not None


def wants_link(question: str) -> bool:
    return _LINK.search(question) is not None


def names_link(question: str) -> bool:
    """Whether the answer can only be a link."""
    return _NAMES_LINK.search(question) is not None


def asks_of_both(question: str) -> bool:
    return re.search(r"\bboth\b", question, re.IGNORECASE) is not None


def wants_command(question: str) -> bool:
    return _COMMAND.search(question) is not None


def is_negated(text: str) -> bool:
    return _NEGATION.search(text) is not None


def is_bare_question(prompt: str) -> bool:
    """Whether a whole prompt is one question, with nothing beside it that could hold the answer."""
    prompt = prompt.strip()
    is_question = prompt.endswith("?") or re.match(_ASKS, prompt, re.IGNORECASE)
    return bool(is_question) and not _STATEMENT.search(prompt)


def _core(question: str) -> str:
    """Without its courtesies, and without a clause before the asking word."""
    question = question.strip()
    for opening in (_COURTESY, _OPENING_CLAUSE, _COURTESY):
        question = question[found.end() :] if (found := opening.match(question)) else question
    return question


def _typed(question: str) -> Asked:
    core = _core(question)
    if _YES_NO.match(core) or (core.startswith("if ") and core != question.strip()):  # "Do you know if…"
        is_choice = _CHOICE.search(core) and not _OPEN_TO_BOTH.match(core)
        return Asked(question, "phrase" if is_choice else "yes_no")
    if _STEPS.match(core):
        return Asked(question, "passage", wants_steps=True)
    if _EXPLANATION.match(core):
        return Asked(question, "passage")
    return Asked(question, "list" if _SEVERAL.match(core) or _FIGURES.match(core) else "phrase")
