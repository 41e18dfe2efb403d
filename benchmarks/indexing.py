"""The time and memory of `rag-pipeline index` on 10,000 and 100,000 passages, and of a search in those.

    python -m benchmarks.indexing DATA --repository DIR

The passages are copies of DATA/documents/aws. Each copy respells the words that only one page has, so the
vocabulary grows with the index. DIR's bundle gives the time of a request, for comparison.
"""

import argparse
import collections
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from rag_documents.cutting import passages_of
from rag_documents.formats import read_document
from rag_documents.index import Index
from rag_documents.manifest import DATABASE, INDEX_PATH
from rag_evaluation.questions import Question, read_questions
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService


def write_copies(guides: Path, folder: Path, passages: int) -> None:
    pages = {path.relative_to(guides): path.read_text("utf-8") for path in sorted(guides.rglob("*.md"))}
    pieces = {name: re.split("([A-Za-z]{4,})", text) for name, text in pages.items()}
    spread = collections.Counter(word for parts in pieces.values() for word in set(parts[1::2]))
    counts = {
        name: len(list(passages_of(read_document("a.md", pages[name].encode()), "a.md"))) for name in pages
    }
    for copy, name in ((copy, name) for copy in itertools.count() for name in pages):
        (path := folder / str(copy) / name).parent.mkdir(parents=True, exist_ok=True)
        parts = (f"{part}{copy}" if copy and spread[part] == 1 else part for part in pieces[name])
        path.write_text("".join(parts), "utf-8")
        if (passages := passages - counts[name]) <= 0:
            return


def run_index(what: str, folder: Path, repository: Path) -> None:
    command = [Path(sys.executable).with_name("rag-pipeline"), "index", folder, "--repository", repository]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0, said
    size = (repository / INDEX_PATH / DATABASE).stat().st_size
    print(
        f"| {what} | {re.search('has (.*?) passages', said)[1]} | {seconds:.1f} | "
        f"{usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1000:,.0f} | {size / 1e6:,.0f} |",
        flush=True,
    )


def print_p50(what: str, questions: Sequence[Question], ask: Callable[[Question], object]) -> None:
    clocks = []
    for question in questions:
        start, cpu = time.perf_counter(), time.process_time()
        ask(question)
        clocks.append((time.perf_counter() - start, time.process_time() - cpu))
    wall, cpu = (1000 * median(clock) for clock in zip(*clocks, strict=True))
    print(f"{what}, p50: {wall:.1f} ms, with {cpu:.1f} ms of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repository", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    given = parser.parse_args()
    questions = read_questions(given.data / "aws.jsonl")
    print("| Run | Passages | Seconds | CPU seconds | Memory, MB | Index, MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for passages in (given.passages // 10, given.passages):
            folder, repository = (
                Path(scratch, f"documents-{passages}"),
                Path(scratch, f"repository-{passages}"),
            )
            write_copies(given.data / "documents" / "aws", folder, passages)
            run_index("First", folder, repository)
        with min(folder.rglob("*.md")).open("a", encoding="utf-8") as file:
            file.write("\nOne more sentence.\n")
        run_index("After one file has changed", folder, repository)
        start = time.perf_counter()
        with Index(repository / INDEX_PATH) as index:
            print(f"\nOpening the index: {time.perf_counter() - start:.1f} s")
            print_p50("A search", questions, lambda question: index.search(question.question, 24))
    if given.repository:
        with closing(StoredService(given.repository / BUNDLE_PATH, Settings())) as service:
            print_p50(
                "A request with its `context`",
                questions,
                lambda question: list(service.answer([Request(question.question, question.context)])),
            )


if __name__ == "__main__":
    main()
