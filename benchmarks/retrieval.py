"""How often a search brings the answering passage. No model runs, so it takes seconds.

    python -m benchmarks.retrieval DATA

DATA holds aws.jsonl, covid.jsonl and documents/, which is indexed whole. A passage answers when it is from
the labelled document and has four fifths of the words of an answer, or of the evidence where there is any.
The ranking's constants were chosen on the even rows, so this reports the odd ones.
"""

import argparse
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from rag_documents.index import Index
from rag_documents.passages import Passage
from rag_documents.sources import find_sources
from rag_documents.writing import write_index
from rag_evaluation.questions import Question, read_questions

DEPTHS = (1, 5, 10, 24)  # the last is what the presets retrieve


def is_its_document(question: Question, path: str) -> bool:
    return f"/{path}".endswith(f"/{question.document}")


def holds_answer(question: Question, text: str) -> bool:
    found = _words(text)
    return any(
        len(wanted & found) >= 0.8 * len(wanted)
        for wanted in map(_words, question.evidence or question.answers)
    )


def rank(question: Question, passages: Iterable[Passage]) -> float:
    """Of the first passage that answers, from 1."""
    for place, passage in enumerate(passages, start=1):
        text = f"{passage.title}\n{passage.text}"
        if is_its_document(question, passage.document) and holds_answer(question, text):
            return place
    return float("inf")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    columns = ["Questions", *(f"In the first {depth}" for depth in DEPTHS), "Its document, in the 24"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        write_index(Path(scratch), find_sources([data / "documents"]).files.items())
        with Index(scratch) as index:
            for name in ("aws", "covid"):
                questions = read_questions(data / f"{name}.jsonl")[1::2]
                rows = [(question, index.search(question.question, DEPTHS[-1])) for question in questions]
                shares = [fmean(rank(*row) <= depth for row in rows) for depth in DEPTHS]
                shares.append(fmean(any(is_its_document(q, p.document) for p in found) for q, found in rows))
                print(f"| {name}, {len(rows)} |", " | ".join(f"{share:.0%}" for share in shares), "|")


if __name__ == "__main__":
    main()
