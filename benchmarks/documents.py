"""Answers from an index, beside the same questions with their passages, and beside Haystack.

    python -m benchmarks.documents DATA --repository DIR
    python -m benchmarks.documents DATA --peer            # after sh benchmarks/peers/install.sh

DATA holds aws.jsonl, covid.jsonl and documents/, which is indexed whole. The figures are shares of all rows.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.peers.interface import INSTALLED
from benchmarks.retrieval import is_its_document
from rag_documents.passages import Passage
from rag_documents.sources import find_sources
from rag_documents.writing import write_index
from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question, read_questions
from rag_generator.bundle.contract import load_preset
from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

READER = "deepset/roberta-base-squad2"


class Reply(NamedTuple):
    text: str
    quote: str
    is_ok: bool
    retrieved: Sequence[str]  # paths


Ask = Callable[[Question], Reply]


@contextmanager
def ours(repository: Path, documents: Path, threads: int) -> Iterator[dict[str, Ask]]:
    with tempfile.TemporaryDirectory() as scratch:
        (bundle := Path(scratch, "bundle")).symlink_to((repository / BUNDLE_PATH).resolve())
        (index := Path(scratch, "index")).mkdir()
        write_index(index, find_sources([documents]).files.items())
        with closing(StoredService(bundle, Settings(threads=threads))) as service:

            def ask(question: Question, has_context: bool) -> Reply:
                (answer,) = service.answer(
                    [Request(question.question, question.context if has_context else None)]
                )
                paths = [Passage.from_json(passage).document for passage in answer.retrieved]
                return Reply(answer.text_output, answer.quote, answer.status == "ok", paths)

            yield {
                "With `context`": partial(ask, has_context=True),
                "From the index": partial(ask, has_context=False),
            }


@contextmanager
def haystack(documents: Path, threads: int) -> Iterator[dict[str, Ask]]:
    """BM25's best 10 chunks of 200 words, the reranker's best 3 of those, and the reader's best span."""
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
    sys.path.append(str(INSTALLED / "packages"))
    import torch
    from haystack import Document
    from haystack.components.preprocessors import DocumentSplitter
    from haystack.components.retrievers import InMemoryBM25Retriever
    from haystack.document_stores.in_memory import InMemoryDocumentStore
    from haystack_integrations.components.readers.transformers import TransformersExtractiveReader
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.set_num_threads(threads or torch.get_num_threads())
    files = find_sources([documents]).files
    whole = [Document(content=path.read_text("utf-8"), meta={"path": name}) for name, path in files.items()]
    store = InMemoryDocumentStore()
    store.write_documents(DocumentSplitter(split_length=200, split_overlap=20).run(whole)["documents"])
    retriever, reader = InMemoryBM25Retriever(store, top_k=10), TransformersExtractiveReader(READER, top_k=1)
    reader.warm_up()
    name, revision = load_preset("grounded").reading.reranker.split("@")
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    reranker = AutoModelForSequenceClassification.from_pretrained(name, revision=revision)
    best_spans = {}

    @torch.inference_mode()
    def ask(question: Question) -> Reply:
        found = retriever.run(question.question)["documents"]

        def score(chunk: Document) -> float:
            pair = tokenizer(question.question, chunk.content, truncation=True, return_tensors="pt")
            return reranker(**pair).logits.item()

        answers = reader.run(question.question, sorted(found, key=score, reverse=True)[:3])["answers"]
        span = next((answer.data for answer in answers if answer.data), "")
        best_spans[question.id] = reply = Reply(span, "", bool(span), [chunk.meta["path"] for chunk in found])
        is_refused = max(answers, key=lambda answer: answer.score).data is None
        return reply._replace(text="", is_ok=False) if is_refused else reply

    yield {"Haystack": ask, "Haystack, never refusing": lambda question: best_spans[question.id]}


def figures(questions: Sequence[Question], ask: Ask) -> list[str]:
    rows = [(question, ask(question)) for question in questions]
    right = [is_right(question, reply.text, reply.quote) for question, reply in rows]
    wrong = [reply.is_ok and not is_so for (_, reply), is_so in zip(rows, right, strict=True)]
    found = [any(is_its_document(q, path) for path in reply.retrieved) for q, reply in rows]
    return [f"{fmean(right):.1%}", f"{fmean(wrong):.1%}", f"{fmean(found):.0%}" if any(found) else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--repository", type=Path)
    which.add_argument("--peer", action="store_true")
    parser.add_argument("--rows", type=int, default=1000, help="the most of each file, evenly spread")
    parser.add_argument("--threads", type=int, default=0)
    given = parser.parse_args()
    documents = given.data / "documents"
    columns = ("Questions", "Asked", "Right and given", "Wrong with `ok`", "Document retrieved")
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    contender = haystack if given.peer else partial(ours, given.repository)
    with contender(documents, given.threads) as ways:
        for name in ("aws", "covid"):
            questions = read_questions(given.data / f"{name}.jsonl")
            questions = questions[:: -(-len(questions) // given.rows)]
            for way, ask in ways.items():
                print(
                    "|",
                    " | ".join([f"{name}, {len(questions)}", way, *figures(questions, ask)]),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main()
