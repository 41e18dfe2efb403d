"""What a question is about: its noun phrases, found from the function words around them."""

import re
from typing import NamedTuple

from rag_pipeline.conversation import words
from rag_pipeline.conversation.words import ASKING, AUXILIARIES, DETERMINERS, FUNCTION_WORDS, WORD

_PARTICIPLE = re.compile(r"\w{2,}[^e]ed|born|built|made|held|sold|written|known|found|set|shot|paid|done|due")
_INSIDE_NAME = re.compile(r"\b[A-Z]\w* (?:\|of (?:the )?|of \|the )[A-Z]")
_Word = re.Match[str]


class Phrase(NamedTuple):
    text: str
    start: int
    end: int
    is_name: bool  # it has a capital or a digit
    has_determiner: bool


def noun_phrases(question: str) -> list[Phrase]:
    """In their order, without what is asked for ("which city") and without the verb."""
    tokens = list(WORD.finditer(question))
    first, auxiliary = _after_asking([token[0] for token in tokens])
    runs: list[list[_Word]] = [[]]
    for index in range(first, len(tokens)):
        token, word = tokens[index], tokens[index][0]
        is_capital = index > 0 and word.istitle() and word != "I"
        if word.lower() in DETERMINERS and not _is_inside_name(tokens, index):
            runs.append([token])
        elif word.lower() not in FUNCTION_WORDS or is_capital or _is_inside_name(tokens, index):
            runs[-1].append(token)
        else:
            runs.append([])
    runs = [run for run in runs if run]
    has_own_subject = first < len(tokens) and runs and runs[0][0] is tokens[first]
    if runs and (auxiliary in words.DO or (first == 1 and auxiliary and len(runs) == 1)):
        # "did the viaduct open" has the verb after the subject, and "do I renew the lease" has it first.
        runs[:1] = _around_verb(runs[0]) if has_own_subject else [runs[0][1:]]
    runs = [run[:-1] if run and _PARTICIPLE.fullmatch(run[-1][0]) else run for run in runs]
    return [_phrase(question, run) for run in runs if run and words.stems(" ".join(word[0] for word in run))]


def subject_of(phrases: list[Phrase]) -> Phrase | None:
    """The first name. Without one, the last phrase, as in "the price of the basic plan"."""
    names = [phrase for phrase in phrases if phrase.is_name and not phrase.text.isdigit()]
    return names[0] if names else next((one for one in reversed(phrases) if not one.text.isdigit()), None)


def _after_asking(tokens: list[str]) -> tuple[int, str]:
    """Where the words after "how many people did" or "who designed" begin, and the auxiliary among those."""
    lowered = [token.lower() for token in tokens]
    asking = next((index for index, word in enumerate(lowered[:3]) if word in ASKING), -1)
    if asking < 0:
        return (1, lowered[0]) if lowered and lowered[0] in AUXILIARIES else (0, "")
    for index in range(asking + 1, len(tokens)):
        if lowered[index] in AUXILIARIES or lowered[index] == "s":
            return index + 1, lowered[index]
        is_past = lowered[index] in DETERMINERS | words.PREPOSITIONS or not tokens[index].islower()
        if is_past or (lowered[asking] == "who" and index > asking + 1):
            return index, ""
    return len(tokens), ""


def _is_inside_name(tokens: list[_Word], index: int) -> bool:
    """As "of" and "the" are in "Lord of the Rings"."""
    before, after = (
        " ".join(word[0] for word in side) for side in (tokens[1:index][-2:], tokens[index:][:3])
    )
    return bool(_INSIDE_NAME.search(f"{before} |{after}"))


def _around_verb(run: list[_Word]) -> list[list[_Word]]:
    capitals = [index for index, word in enumerate(run) if not word[0].islower()]
    verb = len(run) - 1
    if capitals:
        plain = [i for i, word in enumerate(run) if word[0].islower() and word[0] not in FUNCTION_WORDS]
        after_name = next((index for index in plain if index > capitals[0]), len(run))
        has_noun = run[0][0].lower() in DETERMINERS and after_name < len(run) - 1  # "the Ashby viaduct"
        verb = after_name + has_noun
    return (
        [run]
        if verb == 0 or (verb == 1 and run[0][0].lower() in DETERMINERS)
        else [run[:verb], run[verb + 1 :]]
    )


def _phrase(question: str, run: list[_Word]) -> Phrase:
    start, end = run[0].start(), run[-1].end()
    text = question[start:end]
    return Phrase(text, start, end, not text[start == 0 :].islower(), run[0][0].lower() in DETERMINERS)
