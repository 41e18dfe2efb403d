"""What `ask --context` names, as passages. It is read before a server starts, so a bad path fails at once."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rag_documents.cutting import passages_of
from rag_documents.errors import DocumentError
from rag_documents.formats import MAX_BYTES, format_of, plain
from rag_documents.index import Index
from rag_documents.passages import Passage
from rag_documents.sources import Sources, read_bytes
from rag_evaluation.files.opening import name_of, open_bytes
from rag_generator.request import Answer
from rag_pipeline.cli.documents import found_documents, read_into

_MAX_WHOLE = 4_000_000  # bytes; a little under the presets' max_text_bytes


@dataclasses.dataclass(frozen=True, slots=True)
class Context:
    """A few text files are sent whole, a passage each. Anything else is searched as `index` would have it."""

    sources: Sources
    whole: Sequence[Passage] = ()
    index: Index | None = None

    def passages(self, question: str, count: int) -> Sequence[Passage]:
        return self.index.search(question, count) if self.index else self.whole

    def placed(self, answer: Answer, passages: Sequence[Passage]) -> Answer:
        """`answer`, with the fields that a server fills when the index is its own."""
        if self.index:
            retrieved = tuple(passage.to_json() for passage in passages)
            answer = dataclasses.replace(answer, retrieved=retrieved, index_id=self.index.index_id)
        number, start, _ = answer.quote_source if answer.quote and answer.quote_source else answer.source
        if not 0 <= number < len(passages):
            return answer
        passage = passages[number] if self.index else _with_heading(passages[number], start)
        return dataclasses.replace(answer, document=passage.document, location=passage.location_at(start))

    def path_of(self, document: str) -> str:
        """As the person would type it."""
        return self.sources.shown(self.sources.files[document]) if self.index else document


@contextlib.contextmanager
def read_context(paths: Sequence[Path], encoding: str | None) -> Iterator[Context]:
    with tempfile.TemporaryDirectory(prefix="rag-pipeline-") as scratch:
        saved = [_as_file(path, Path(scratch, f"context-{number}")) for number, path in enumerate(paths)]
        names = [name_of(path) for path in paths]
        if whole := _whole(saved, names, encoding):
            context = Context(Sources(), whole)
        else:
            sources = found_documents(saved)
            sources.labels = dict(zip(saved, names, strict=True))
            read_into(Path(scratch), sources, None, encoding)
            context = Context(sources, index=Index(scratch))  # which outlives its files
    with context.index or contextlib.nullcontext():
        yield context


def _as_file(path: Path, folder: Path) -> Path:
    """Standard input, a pipe or a gzip file is copied into `folder`."""
    if str(path) != "-" and (path.is_dir() or (path.is_file() and path.suffix != ".gz")):
        return path
    folder.mkdir()
    copy = folder / Path(name_of(path)).name.removesuffix(".gz")
    with open_bytes(path, max(MAX_BYTES.values())) as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _whole(paths: Sequence[Path], names: Sequence[str], encoding: str | None) -> list[Passage]:
    """Empty unless they are all text, and fit in one request."""
    if any(path.is_dir() for path in paths) or sum(path.stat().st_size for path in paths) > _MAX_WHOLE:
        return []
    passages = []
    for path, name in zip(paths, names, strict=True):
        try:
            if format_of(path.name, data := read_bytes(path)) != "plain":
                return []
            text = plain.text_of(data, encoding)
        except DocumentError:
            return []  # `read_into` names it, and reads the others
        passages.append(Passage(name, path.stem, text, "", "line", tuple(range(1, text.count("\n") + 2))))
    return passages if sum(len(passage.text.encode()) for passage in passages) <= _MAX_WHOLE else []


def _with_heading(whole: Passage, offset: int) -> Passage:
    line = whole.text.count("\n", 0, offset) + 1
    parts = passages_of(plain.document_of(whole.text), whole.document)
    return dataclasses.replace(
        whole, heading=next((part.heading for part in parts if line in part.places), "")
    )
