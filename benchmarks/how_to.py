"""How-to questions on the AWS guides, as a question file with the passages that the index finds.

    python -m benchmarks.how_to DATA/documents/aws > how-to.jsonl

The questions in how_to.jsonl are model-written and model-labelled. Each names the lines that answer it.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from rag_documents.index import Index
from rag_documents.sources import find_sources
from rag_documents.writing import write_index

QUESTIONS = Path(__file__).with_suffix(".jsonl")


def how_to_rows(guides: Path, count: int = 10) -> list[dict[str, Any]]:
    rows = [json.loads(line) for line in QUESTIONS.read_text(encoding="utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        write_index(Path(scratch), find_sources([guides]).files.items())
        with Index(scratch) as index:
            for row in rows:
                lines = (guides / row["document"]).read_text(encoding="utf-8").split("\n")
                passages = index.search(row["question"], count)
                row["answers"] = ["\n".join(lines[row.pop("first_line") - 1 : row.pop("last_line")]).strip()]
                row["context"] = [passage.text for passage in passages]
                row["titles"] = [passage.title for passage in passages]
    return rows


if __name__ == "__main__":
    for row in how_to_rows(Path(sys.argv[1])):
        print(json.dumps(row))
