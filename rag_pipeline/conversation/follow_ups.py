"""Writes a follow-up out in full: "When did it open?" -> "When did the Ashby viaduct open?"."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from rag_pipeline.conversation import words
from rag_pipeline.conversation.subjects import Phrase, noun_phrases, subject_of
from rag_pipeline.conversation.words import stems

_LONGEST = 200  # characters. A longer question says what it is about.
_SPECIFIC = 3  # so many of a question's words in one passage name a subject of their own
_OPENER = re.compile(r"(?i)(?:(?:and|so|ok(?:ay)?|thanks|then|also)[,.!]? )+")
_WHAT_ABOUT = re.compile(r"(?i)^(?:what|how) about ")
_PRONOUN = re.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|(?:this|that) one|(?:this|that|these|those)(?=\W*$"
    r"| \w+ed\b)"
    r"|(?<=\bdid )(?:this|that)(?= \w+\W*$)"
    r"|(?<!\bis )(?<!\bare )(?<!\bwas )(?<!\bwere )there(?=\W*$| in \d))\b|^(?:It|Its|They|Their|He|His"
    r"|She|Her)\b"
)
_EMPTY_IT = re.compile(
    r"(?i)\bit (?:(?:takes?|costs?|means?) (?:to \w+ \w|for |when |if )|\w+ (?:to \w+ \w|that |if |when ))"
    r"|\b(?:time|year|day) is it\b|\bit \w+ for .* to \w|\bit (?:rain|snow)"
)
_NUMBER = re.compile(r"\b\d+\b")


class Turn(NamedTuple):
    question: str
    answer: str  # empty where there was none


class Evidence:
    """The passages, which settle what the words leave open. There are none where an index is searched."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._passages = passages

    @cached_property
    def _stems(self) -> list[set[str]]:
        return [stems(passage) for passage in self._passages]

    def __bool__(self) -> bool:
        return bool(self._passages)

    def holds(self, phrase: str) -> bool:
        return any(phrase.lower() in passage.lower() for passage in self._passages)

    def names_one(self, noun: str) -> bool:
        """Whether just one thing of this kind has a name, as in "the Øresund Bridge"."""
        named = re.compile(rf"\b[Tt]he ((?:[^\W\da-z]\w* ){{1,4}})(?i:{re.escape(noun)})\b")
        return len({name for passage in self._passages for name in named.findall(passage)}) == 1

    def best_match(self, question: str, about: str = "") -> int:
        """The most of the question's words in one passage that names `about`, or -1 where none does."""
        asked, named = stems(question), stems(about)
        return max((len(asked & passage) for passage in self._stems if named <= passage), default=-1)


def stand_alone(question: str, earlier: Sequence[Turn], evidence: Evidence) -> tuple[str, int]:
    """The question in full, and how many of the last turns it leans on."""
    turns: list[Turn] = []
    leaning = 0
    for asked, answer in (*earlier, Turn(question, "")):
        whole = _written_out(asked, turns, evidence) if turns and len(asked) <= _LONGEST else None
        leaning = leaning + 1 if whole else 0
        turns.append(Turn(whole or asked, answer))
    return turns[-1].question, leaning


def _written_out(asked: str, turns: list[Turn], evidence: Evidence) -> str | None:
    opener = _OPENER.match(asked := asked.strip())
    question, last = asked[opener.end() if opener else 0 :], turns[-1]
    tokens = words.WORD.findall(question.lower())
    if not tokens:
        return None
    phrases, subject = noun_phrases(question), subject_of(noun_phrases(last.question))
    is_clause = tokens[0] in words.ASKING | words.AUXILIARIES or bool(words.ASKING & set(tokens[:3]))
    is_about = bool(_WHAT_ABOUT.match(question))
    if pronoun := _leaning_pronoun(question, phrases, evidence):
        meant = _referent(pronoun[0].lower(), question, turns, evidence)
        if not meant or pronoun[0] in ("this", "that"):  # these stand for an event as often as for a thing
            return _in_a_row(last, question)
        if evidence.best_match(question, meant) < 0 and evidence.best_match(question) >= _SPECIFIC:
            return None  # "did they build ships for pirates of the caribbean", with passages on just that
        rest = question[pronoun.end() :]
        owns = pronoun[0].lower() in ("its", "their", "his") or (
            pronoun[0].lower() == "her" and bool(stems(" ".join(rest.split()[:1])))
        )
        lead = _WHAT_ABOUT.sub("What is ", question[: pronoun.start()])
        return lead + "in " * (pronoun[0] == "there") + meant + "'s" * owns + rest
    if is_about or (opener and "and" in opener[0].lower() and not is_clause):
        return _asked_again(question, last, subject)
    if not is_clause or any(phrase.is_name for phrase in phrases):
        return None
    if not phrases:
        is_bare = len(tokens) <= 3 and not words.AUXILIARIES & set(tokens) and len(stems(question)) <= 1
        return _in_a_row(last, question) if is_bare and asked.endswith("?") else None
    return _with_subject(question, phrases, subject, evidence) if subject else None


def _leaning_pronoun(question: str, phrases: list[Phrase], evidence: Evidence) -> re.Match[str] | None:
    pronoun = _PRONOUN.search(question)
    if not pronoun or (pronoun[0] == "it" and _EMPTY_IT.search(question)):
        return None
    before, after = question[: pronoun.start()], question[pronoun.end() :]
    is_quoted = before.count('"') % 2 or before.count("“") > before.count("”")
    # "When did the tunnel get its name?" says whose name. "What is the name of its architect?" does not.
    earlier = [phrase for phrase in phrases if phrase.end <= pronoun.start()]
    is_attribute = (
        len(earlier) == 1 and question[earlier[0].end : pronoun.start()].strip() in words.PREPOSITIONS
    )
    if is_quoted or (earlier and (earlier[0].is_name or not is_attribute)):
        return None
    # "who sings feel it still" names a song, as a passage with those words shows.
    around = [*before.split()[-1:], pronoun[0], *after.rstrip("?").split()[:1]]
    is_title = (
        len(around) == 3
        and around[0].lower() not in words.FUNCTION_WORDS
        and evidence.holds(" ".join(around))
    )
    return None if is_title else pronoun


def _referent(pronoun: str, question: str, turns: list[Turn], evidence: Evidence) -> str:
    for turn in reversed(turns):
        phrases, asking = noun_phrases(turn.question), set(words.WORD.findall(turn.question.lower())[:3])
        answer = turn.answer.strip().rstrip(".")
        name = answer if len(answer.split()) <= 6 and re.match(r"(?:the )?[^\W\da-z]", answer) else ""
        name = "" if name.lower() in ("yes", "no") else name
        subject = subject_of(phrases)
        bare_names = [
            one.text for one in phrases if one.is_name and not one.has_determiner and not one.text.isdigit()
        ]
        if pronoun in words.PERSONS:
            is_described = re.fullmatch(r"(?i)who (?:is|was) (?!the )(?:\S+ ?){1,4}", turn.question)
            candidates = [name if "who" in asking and not is_described else "", *bare_names, name]
            candidates.append(subject.text if subject and not subject.has_determiner else "")
        elif pronoun == "there":
            candidates = [
                name if asking & {"where", "what", "which"} else "",
                subject.text if subject else "",
            ]
        else:
            things = [one.text for one in phrases if one.is_name and one.has_determiner]
            candidates = [things[0] if things else subject.text if subject else ""]
            if name and (asking & {"what", "which"} or (pronoun.startswith("the") and "who" in asking)):
                # After "What is the capital of France?" the talk is of the answer, unless a passage says not.
                is_defined = re.match(r"(?i)(?:what|which)(?: is| was|'s) the ", turn.question)
                # So it is after "What did Vance design?" and "Which firm makes Lego?"
                is_picked = asking & (words.DO | {"which"}) and bare_names and not things
                candidates.insert(0 if is_defined or is_picked else 1, name)
                candidates.sort(key=lambda one: -evidence.best_match(question, one) if one else 2)
        if meant := next(filter(None, candidates), ""):
            return meant
    return ""


def _asked_again(question: str, last: Turn, subject: Phrase | None) -> str:
    """ "And the Lorne tunnel?" asks the last question of something else."""
    other = _WHAT_ABOUT.sub("", question).rstrip("?. ")
    preposition, _, rest = other.partition(" ")
    has_preposition = preposition.lower() in words.PREPOSITIONS
    noun = rest if has_preposition else other
    if noun.isdigit() and _NUMBER.search(last.question):
        return _NUMBER.sub(noun, last.question, count=1)
    if (
        not subject
        or noun.isdigit()
        or (has_preposition and f"{preposition} {subject.text}" not in last.question)
    ):
        return f"{last.question.rstrip('?. ')} {other if has_preposition else f'for {other}'}?"
    if subject.is_name and noun.islower() and noun.split()[-1] != subject.text.split()[-1]:
        return f"What is {noun} of {subject.text}?"
    return last.question[: subject.start] + noun + last.question[subject.end :]


def _with_subject(question: str, phrases: list[Phrase], subject: Phrase, evidence: Evidence) -> str | None:
    """For "How long is the viaduct?" and "Who was the architect?", which name nothing in particular."""
    head = subject.text.split()[-1].lower()
    for phrase in phrases:
        determiner, _, noun = phrase.text.lower().partition(" ")
        is_open = not question[phrase.end :].startswith((" of ", " in ", " that ", " which "))
        follows = question[: phrase.start].lower().split()[-1:]  # after a noun or a verb, "that" is a link
        points = determiner in ("this", "that") and " " not in noun and set(follows) <= words.FUNCTION_WORDS
        if is_open and (points or (determiner == "the" and noun == head and len(subject.text.split()) > 2)):
            return question[: phrase.start] + subject.text + question[phrase.end :]
    [phrase, *others] = phrases
    if others or not subject.is_name or not phrase.text.startswith("the ") or len(stems(phrase.text)) > 2:
        return None
    if evidence.names_one(phrase.text.removeprefix("the ")):
        return None
    if evidence:  # it leans, unless a passage on something else fits it better
        leans = evidence.best_match(question, subject.text) == evidence.best_match(question)
    else:
        leans = len(stems(phrase.text)) == 1
    return f"{question[: phrase.end]} of {subject.text}{question[phrase.end :]}" if leans else None


def _in_a_row(last: Turn, question: str) -> str:
    answer = last.answer.strip().rstrip(".")
    return " ".join([last.question, *([f"{answer}."] if 0 < len(answer) <= _LONGEST else []), question])
