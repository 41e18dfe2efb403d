"""Which of a file's columns hold the question, its passages and its true answers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from rag_evaluation.files.raw_rows import RowError
from rag_generator.errors import BadInputError
from rag_generator.suggestions import closest

# Everyday words for a field. Beside the field's own name, which is first, they are passed over.
SYNONYMS = {
    "question": ("question", "questions", "query", "textinput"),
    "context": ("context", "contexts", "passage", "passages", "documents"),
    "answers": ("answers", "answer"),
}
# Beside one of these, `answer` is some system's reply, as in Ragas.
_TRUTHS = re.compile(r"groundtruths?|(?:groundtruth|gold|golden|reference|expected|correct|true)answers?")
# Ranks of names. The best rank that is present gives the field, and two columns in it are ambiguous.
_RANKS = {
    "question": ("|".join((*SYNONYMS["question"], "userinput")),),
    "context": (
        "|".join((*SYNONYMS["context"], "retrievedcontexts", "ctxs", "positivectxs")),
        "referencecontexts",
    ),
    "answers": (f"answers?|reference|{_TRUTHS.pattern}", "target"),
    "answer_aliases": ("answeraliases",),
    "titles": ("titles",),
    "id": ("id", "questionid", "qid"),
    "gold": ("gold", "supportingfacts", "referencecontexts"),
    "unanswerable": ("isimpossible", "unanswerable", "isunanswerable", "answerable", "isanswerable"),
    "answer_items": ("answeritems",),
    "kind": ("kind",),
    "document": ("document",),
    "evidence": ("evidence",),
}
_NEGATIVES = ("negativectxs", "hardnegativectxs")  # DPR's, which follow its positives

Located = dict[str, list[int]]  # field -> positions among the names


class AmbiguityError(Exception):
    """Stops the whole file, since no row of it can be trusted."""


@dataclass(frozen=True, slots=True)
class Columns:
    """The user's choices, as pairs of a field and a column. Other fields are known by their names."""

    chosen: tuple[tuple[str, str], ...] = ()  # an empty column says that the file has none

    @classmethod
    def parse(cls, options: Iterable[str]) -> Self:
        chosen: list[tuple[str, str]] = []
        for option in options:
            field, equals, name = (part.strip() for part in option.partition("="))
            field = {"answer": "answers", "contexts": "context"}.get(field.lower(), field.lower())
            if not equals or field not in _RANKS or (field == "question" and not name):
                raise BadInputError(
                    f"--column {option!r} is not FIELD=NAME, where FIELD is one of {', '.join(_RANKS)}, and "
                    "NAME is the file's column. For example: --column answers=label"
                )
            if field in dict(chosen) and field not in ("context", "answers"):
                raise BadInputError(f"--column names {field} twice; give one column for it.")
            chosen.append((field, name))
        return cls(tuple(chosen))

    def fields_among(self, names: Iterable[str]) -> set[str]:
        """For telling a header from a title, and a row from its wrapper."""
        return _fields_among(self, tuple(names))

    def locate(self, names: tuple[str, ...]) -> Located:
        """Each field that is present. It has several positions for context_1, context_2, and so on."""
        return _locate(self, names)

    def check_used(self, names: Sequence[str], file: str) -> None:
        for field, name in self.chosen:
            if name and not _named(name, names):
                raise BadInputError(
                    f"--column {field}={name}: {file} has no such column, only {listed(names)}."
                )


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def is_truth(name: str) -> bool:
    return bool(_TRUTHS.fullmatch(plain_name(name)))


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(repr(name[:40]) for name in names[:most]) + ", ..." * (len(names) > most) or "nothing"


def _named(wanted: str, names: Sequence[str]) -> list[int]:
    exact = [n for n, name in enumerate(names) if name == wanted]
    return exact or [n for n, name in enumerate(names) if plain_name(name) == (plain_name(wanted) or None)]


@lru_cache(maxsize=64)
def _fields_among(columns: Columns, names: tuple[str, ...]) -> set[str]:
    plain = {re.sub(r"(?<=\D)\d+$", "", plain_name(name)) for name in names}
    usual = {f for f, ranks in _RANKS.items() if any(re.fullmatch("|".join(ranks), name) for name in plain)}
    return usual | {field for field, name in columns.chosen if name and _named(name, names)}


@lru_cache(maxsize=64)
def _locate(columns: Columns, names: tuple[str, ...]) -> Located:
    found: Located = {}
    for field, name in columns.chosen:
        found.setdefault(field, []).extend(_single(_named(name, names), names) if name else [])
    taken = {position for positions in found.values() for position in positions}
    plain = ["" if n in taken else plain_name(name) for n, name in enumerate(names)]
    for field in _RANKS:
        if field not in found:
            found[field] = _by_name(field, plain, names)
            if not found[field] and field in ("question", "context"):
                _refuse_misspelt(field, plain, names)
    if not found["question"]:
        wanted = dict(columns.chosen).get("question", "question")
        raise RowError(
            f"there is no {wanted!r}, only {listed(names)}; add it, or pass --column question=NAME."
        )
    if [plain_name(names[n]) for n in found["context"]] == ["positivectxs"]:
        found["context"] += [plain.index(name) for name in _NEGATIVES if name in plain]
    return {field: positions for field, positions in found.items() if positions}


def _by_name(field: str, plain: list[str], names: tuple[str, ...]) -> list[int]:
    ranks = ([name for name in dict.fromkeys(plain) if re.fullmatch(rank, name)] for rank in _RANKS[field])
    rivals, synonyms = next(filter(None, ranks), []), SYNONYMS.get(field, ())
    if field in rivals:
        rivals = [name for name in rivals if name == field or name not in synonyms]
    if any(map(is_truth, rivals)):
        rivals = [name for name in rivals if name != "answer"]
    if len(rivals) > 1:
        given = [names[plain.index(name)] for name in rivals]
        raise AmbiguityError(
            f"the {field} could be {' or '.join(map(repr, given))}. "
            f"Say which, as in --column {field}={given[-1]}"
        )
    positions = _single([n for n, name in enumerate(plain) if name in rivals], names)
    if field in ("context", "answers") and set(rivals) <= set(synonyms):
        positions += [
            n for n, name in enumerate(plain) if re.fullmatch(rf"(?:{'|'.join(synonyms)})\d+", name)
        ]
    return positions


def _single(positions: list[int], names: tuple[str, ...]) -> list[int]:
    if len(positions) > 1:
        raise RowError(f"{names[positions[0]]!r} is there {len(positions)} times; keep one.")
    return positions


def _refuse_misspelt(field: str, plain: list[str], names: tuple[str, ...]) -> None:
    """A `context` that is passed over would have the model answer from memory."""
    words = ("question",) if field == "question" else ("context", "ctx", "retrieved")
    for name, written in zip(plain, names, strict=True):
        if closest(name, [field], 0.75) or (any(word in name for word in words) and not name.endswith("id")):
            raise RowError(
                f"there is no {field!r}, but there is {written[:40]!r}; rename it, or pass --column "
                f"{field}={written[:40]}" + " (or --column context= for no passages)." * (field == "context")
            )
