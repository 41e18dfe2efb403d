"""How often the rule for "right" agrees with a reading: `python -m benchmarks.judging FOLDER`.

FOLDER holds the question files that judging_labels.jsonl names. Its rows are model-labelled. A row's `form`:
`phrase` is a model's reply, `cited` the sentences that it cited, and `elsewhere` another place in the
passages. The last two have no `text`, since they are their `quote_source`. The part `later` was labelled once
the rule was fixed; a change that is tuned on it makes it `tuning`.
"""

import argparse
import functools
import json
from pathlib import Path
from typing import Any

from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question, read_questions
from rag_evaluation.scoring import token_f1

_LABELS = Path(__file__).with_name("judging_labels.jsonl")


def verdicts(folder: Path) -> list[dict[str, Any]]:
    """Each labelled reply, with its `question` and the verdicts of the `rule` and of token `f1`."""

    @functools.cache
    def questions(name: str) -> dict[str | int, Question]:
        return {question.id: question for question in read_questions(folder / name)}

    rows = list(map(json.loads, _LABELS.read_text(encoding="utf-8").split("\n")[:-1]))
    for row in rows:
        row["question"] = question = questions(row["file"])[row["id"]]
        passage, start, end = row["quote_source"] or (0, 0, 0)
        quote = (question.context or ("",))[passage][start:end]
        row.setdefault("text", quote)
        row["rule"] = is_right(question, row["text"], quote)
        row["f1"] = token_f1(row["text"], question.answers or ()) >= 0.5
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", metavar="PART", help="List the rule's disagreements in this part.")
    arguments = parser.parse_args()
    rows = verdicts(arguments.folder)
    print(
        "| Replies | Judge | Agrees | Wrong taken for right | Right taken for wrong |\n|---|---|---|---|---|"
    )
    for part in dict.fromkeys(row["part"] for row in rows):
        chosen = [row for row in rows if row["part"] == part]
        for judge, name in (("rule", "The rule"), ("f1", "Token F1 of 0.5")):
            passed, failed = (sum(row[judge] == v != row["right"] for row in chosen) for v in (True, False))
            share = 1 - (passed + failed) / len(chosen)
            print(f"| {len(chosen)}, {part} | {name} | {share:.1%} | {passed} | {failed} |")
    for row in rows:
        if row["part"] == arguments.show and row["rule"] != row["right"]:
            question = row["question"]
            print(f"\n{question.question}\n  true: {question.answers}\n  {row['right']}: {row['text']!r}")


if __name__ == "__main__":
    main()
