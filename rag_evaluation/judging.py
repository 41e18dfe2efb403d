"""Whether a reply is right: the one rule for `eval`, `ask --input`, `compare`, the gates and the fit.

It compares *news*, which is what a text says beyond the question's own words. `benchmarks.judging` measures
how often it agrees with a reading of real replies, and docs/evaluating.md describes it for users.
"""

import re
from dataclasses import dataclass, replace

from rag_evaluation.numbers import Number
from rag_evaluation.questions import Question
from rag_evaluation.terms import Terms, plain_words

_MOST = 0.75  # of a text's terms
_PHRASE_WORDS, _SENTENCE_WORDS = 8, 20  # the most in a reference that is taken for a phrase, or a sentence
_ROOM = 25  # the terms of a long sentence: what a reply may add to a reference
_VERDICT = re.compile(r"\W*(?:(yes|true)|no|false)(?:\W*$|\s*[,.;:!—–]\s|\s+-\s)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[a-z0-9)\]%\"]{2}[.!?])\s+(?=[A-Z])")
_ASIDE = re.compile(r"(?<=\S) \(([^()]*)\)")
_CLAUSE_END = re.compile(r"[,;] |\b(?:and|but|while|whereas)\b")
_ASKS_DATE = re.compile(r"(?i)^\W*when\b|\b(?:what|which) (?:year|date)\b")
_ASKS_AMOUNT = re.compile(r"(?i)\bhow (?:many|much|long|old|far|large|big|high|tall|thick|wide)\b")
_ASKS_NAME = re.compile(r"(?i)^\W*(?:who|whom|where)\b")
_ASKS_REASON = re.compile(r"(?i)^\W*(?:why|how (?:do|does|did|can|to|is|are|was|were|should))\b")


def is_right(question: Question, text: str, quote: str = "") -> bool:
    """An empty `text` is a refusal, which is right for an unanswerable question, and for no other."""
    if not text.strip() or not question.answers:
        return question.is_unanswerable and not text.strip()
    reply = _Reply(question, Terms.of(question.question), text, Terms.of(text), quote)
    if question.answer_items:
        items = " ; ".join(question.answer_items)
        # A table's rows name their items. Figures would be lost among all its others.
        is_brief = not reply.outgrows(items, _ROOM * (3 if Terms.of(items).words else 1))
        return is_brief and all(map(reply.holds_item, question.answer_items))
    return any(map(reply.matches, question.answers))


@dataclass(frozen=True, slots=True)
class _Reply:
    question: Question
    asked: Terms
    text: str
    terms: Terms
    quote: str

    def matches(self, reference: str) -> bool:
        wanted, given = _VERDICT.match(reference), _VERDICT.match(self.text)
        if wanted and given:
            return bool(wanted[1]) == bool(given[1])
        if wanted and wanted.end() == len(reference):
            return False
        terms = Terms.of(reference)
        if not terms or not self.terms:  # such as "A", "The Who" or "?"
            forms = [plain_words(form) or form.strip() for form in _short_forms(reference)]
            return (plain_words(self.text) or self.text.strip()) in forms
        if self.terms.contradicts(terms):
            return False
        words = len(reference.split())
        is_sentence = words > _PHRASE_WORDS or (
            words > 3 and (reference.endswith(".") or len(terms) - len(terms.beyond(self.asked)) > 1)
        )
        if any(map(self._gives_phrase, _short_forms(reference))):
            return True
        if self.question.kind:
            is_long = self.question.kind == "long"
        else:
            is_long = words > _SENTENCE_WORDS or (is_sentence and self._asks(_ASKS_REASON))
        if not (is_sentence or is_long) or not self._has_the_number_asked(reference):
            return False
        return self._gives_news(reference) or (is_long and self._overlaps(reference))

    def holds_item(self, item: str) -> bool:
        return any(
            self._has_numbers(wanted) and replace(wanted, numbers=()).share_in(self.terms) >= _MOST
            if wanted.words
            else bool(wanted) and self._has_numbers(wanted)
            for wanted in map(Terms.of, _short_forms(item))
        ) or plain_words(item) in map(plain_words, re.split(r"[,;|\n]| and ", self.text))

    def outgrows(self, reference: str, room: int = _ROOM) -> bool:
        wanted = Terms.of(reference)
        return len(self.terms.beyond(wanted).beyond(self.asked)) > room + len(wanted)

    def _gives_phrase(self, reference: str) -> bool:
        """The reply has the reference's news in a sentence or two at most, or is the larger part of it."""
        terms = Terms.of(reference)
        wanted, given = terms.beyond(self.asked), self.terms.beyond(self.asked)
        if not wanted:  # the question offers a choice, so naming both is no answer
            return terms.share_in(self.terms) >= 0.5 and self.terms.share_in(terms) > 0.5
        if (
            _sentences(self.text) > _sentences(reference) + 1
            or self.outgrows(reference)
            or not self._has_numbers(wanted)
        ):
            return False
        if self._hedges(terms) or self._skips_an_item(reference):
            return False
        if wanted.numbers and not given.words:
            return len(wanted.words) <= 3 * (not self._asks(_ASKS_NAME))  # "two" for "two parties"
        found, precision = wanted.share_in(self.terms), given.share_in(terms)
        is_larger_part = (found >= 0.5 and precision == 1) or min(found, precision) > 2 / 3
        return found == 1 or is_larger_part or (found >= _MOST and len(wanted) > 4)

    def _gives_news(self, reference: str) -> bool:
        """The reply is what one of the reference's sentences has to say on the question."""
        given = self.terms.beyond(self.asked)
        is_name = self._asks(_ASKS_NAME) and any(word.istitle() for word in self.text.split())
        if self._asks(_ASKS_NAME) and not given.words:
            return False
        for sentence in _SENTENCE_END.split(reference):
            terms = Terms.of(sentence)
            if given.share_in(terms) >= _MOST and not self._skips_an_item(sentence):
                is_enough = len(given) >= 3 or terms.beyond(self.asked).share_in(given) >= 1 / 3
                if is_name or given.numbers or is_enough:
                    return True
        return False

    def _overlaps(self, reference: str) -> bool:
        """The reply or its quotation lies mostly in the reference or its evidence, or holds most of one."""
        texts = (reference, *(self.question.evidence or ()))
        for given in (self.terms, Terms.of(self.quote)):
            mine = given.beyond(self.asked)
            if len(mine.beyond(Terms.of("\n".join(texts)))) > _ROOM:
                continue  # a whole passage holds the answer too, and has not found it
            for terms in map(Terms.of, texts):
                lies_within = len(mine) >= 4 and mine.share_in(terms) > 0.5
                holds = terms.beyond(self.asked).share_in(given) > 0.5
                if (lies_within or holds) and not given.contradicts(terms):
                    return True
        return False

    def _has_the_number_asked(self, reference: str) -> bool:
        """Of a sentence's numbers, the reply has the one whose clause is nearest to the question."""
        given = self.terms.beyond(self.asked)
        numbers = [
            (self.asked.share_in(clause), number)
            for clause in map(Terms.of, _clauses(reference))
            for number in clause.beyond(self.asked).numbers
        ]
        if self._asks(_ASKS_DATE):
            numbers = [pair for pair in numbers if pair[1].is_date] or numbers
        if not (self._asks(_ASKS_DATE) or self._asks(_ASKS_AMOUNT)):
            numbers = [pair for pair in numbers if any(map(pair[1].is_like, given.numbers))]
            if len(given.words) > _PHRASE_WORDS:  # an explanation, whose numbers may be beside the point
                return True
        elif self._asks(_ASKS_AMOUNT):
            numbers = [pair for pair in numbers if not pair[1].is_date] or numbers
        nearest = max((share for share, _ in numbers), default=0) * (not _SENTENCE_END.search(reference))
        wanted = [number for share, number in numbers if share >= nearest]
        return not wanted or (any(map(self._has, wanted)) and not self._hedges(Terms.of(reference)))

    def _has_numbers(self, wanted: Terms) -> bool:
        return all(map(self._has, wanted.numbers))

    def _has(self, wanted: Number) -> bool:
        words = plain_words(self.question.question)
        if isinstance(wanted.value, tuple) and wanted.value[0] and (dated := self.terms.numbers):
            year, month, day = wanted.value
            if "year" in words and any(n.value == year for n in dated):
                return True
            if str(year) in words:
                wanted = replace(wanted, value=(None, month, day))
        if not {"version", "release"}.isdisjoint(words):
            wanted = replace(wanted, is_version=True)
        from_table = self.question.kind in ("table", "list")
        return any(number.states(wanted, from_table) for number in self.terms.numbers)

    def _hedges(self, reference: Terms) -> bool:
        """A rival stands right beside the true number, as in "1887 or 1889", or in a table's whole row."""
        labels = Terms.of(" ; ".join(self.question.answers or ()))
        others = self.terms.beyond(reference).beyond(labels).beyond(self.asked).numbers
        wanted = reference.beyond(self.asked).numbers
        true = [n for n in self.terms.numbers if any(n.states(w) for w in wanted)]
        return any(n.run == o.run and n.is_like(o) for n in true for o in others if o not in true)

    def _skips_an_item(self, reference: str) -> bool:
        """The reference ends in a list, such as "red, green and blue", and the reply has only a part."""
        parts = re.split(r",? and |[,;] ", reference)
        if not re.search(" and |; ", reference) or len(parts[-1].split()) > 4:
            return False
        first = max((n for n, part in enumerate(parts) if len(part.split()) > 4), default=0)
        items = [Terms.of(" ".join(part.split()[-4:])).beyond(self.asked) for part in parts[first:]]
        return len({item.share_in(self.terms) > 0 for item in items if item}) > 1

    def _asks(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.question.question))


def _short_forms(reference: str) -> list[str]:
    """Of "100 km (62 mi)" or "World Health Organization (WHO)", either half will do."""
    asides = [a for a in _ASIDE.findall(reference) if a.isupper() or a[:1].isdigit()]
    is_one = len(asides) == 1 and reference.endswith(")")
    return [*dict.fromkeys((reference, re.sub(r"(?<=\w) \([^()]*[^\W\d][^()]*\)", "", reference)))] + [
        aside for aside in asides if is_one and re.search(r"[^\W\d]", aside)
    ]


def _sentences(text: str) -> int:
    """A table's row counts as one."""
    return len(_SENTENCE_END.split(text)) + text.strip().count("|\n")


def _clauses(text: str) -> list[str]:
    """The comma of a date parts none."""
    return _CLAUSE_END.split(re.sub(r"(?<=[0-9]), (?=[0-9]{4}\b)", " ", text))
