"""Which files differ between two slots' indexes, and which of them lie behind a changed answer."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from rag_generator.request import Answer
from rag_pipeline.rollout.description import Description

FileChange = Literal["removed", "changed", "added"]


@dataclass(frozen=True, slots=True)
class ChangedFile:
    name: str
    change: FileChange
    # Of the questions asked with the defaults:
    retrieved: int = 0  # those for which either slot retrieved it
    changed_answers: int = 0  # those whose changed answer is tied to it


def changed_files(blue: Description, green: Description) -> list[ChangedFile]:
    ours, theirs = (slot.index.files if slot.index else {} for slot in (blue, green))
    return [
        ChangedFile(name, "added" if name not in ours else "changed" if name in theirs else "removed")
        for name in sorted(ours | theirs)
        if ours.get(name) != theirs.get(name)
    ]


def files_behind(blue: Answer, green: Answer, changed: Collection[str]) -> list[str]:
    """The changed files nearest to the answer: those quoted, else those read, else those retrieved.

    There may be none, since any change moves the statistics by which all passages are ranked.
    """
    pair = blue, green
    quoted = [answer.document or "" for answer in pair]
    read = [
        names[at]
        for answer in pair
        if (names := retrieved_files(answer))
        for at in answer.passages_read or ()
    ]
    for names in (quoted, read, [*retrieved_files(blue), *retrieved_files(green)]):
        if found := [name for name in dict.fromkeys(names) if name in changed]:
            return found
    return []


def retrieved_files(answer: Answer) -> list[str]:
    return [json.loads(passage)["document"] for passage in answer.retrieved or ()]


def with_counts(
    files: Iterable[ChangedFile], pairs: Iterable[tuple[Answer, Answer]], tied: Iterable[str]
) -> list[ChangedFile]:
    """Those that changed the most answers come first."""
    retrieved = Counter(
        name for one, other in pairs for name in {*retrieved_files(one), *retrieved_files(other)}
    )
    answers = Counter(tied)
    counted = [
        ChangedFile(file.name, file.change, retrieved[file.name], answers[file.name]) for file in files
    ]
    return sorted(counted, key=lambda file: -file.changed_answers)
