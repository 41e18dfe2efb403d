import dataclasses
import gzip

import pytest

from rag_generator.errors import BadInputError
from rag_generator.request import Answer
from rag_pipeline.cli.context import read_context

GUIDE = "# Guide\n\nIt is blue.\n\n## Fees\n\nThe fee is £2.\n"


def place_of_fee(paths):
    with read_context(paths, None) as context:
        passages = context.passages("What is the fee?", 24)
        number, start = next((at, one.text.find("£2")) for at, one in enumerate(passages) if "£2" in one.text)
        answer = Answer("£2", "ok", "", "", "", 0, (number, start, start + 2), False, 0, 0, "", "")
        answer = context.placed(dataclasses.replace(answer, quote=""), passages)
        return context.path_of(answer.document), answer.location


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("guide.md", GUIDE.encode()),
        ("guide", GUIDE.replace("\n", "\r\n").encode("utf-16")),
        ("guide.md.gz", gzip.compress(GUIDE.encode())),
        ("guide.html.gz", gzip.compress(b"<h1>Guide</h1>\n\n\n\n<h2>Fees</h2>\n\n<p>The fee is &pound;2.")),
    ],
    ids=range(4),
)
def test_a_file_is_named_as_it_was_typed_with_the_same_place_whole_or_searched(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    (folder := tmp_path / "more").mkdir()
    (folder / "tea.txt").write_text("Green tea is steamed.", encoding="utf-8")
    assert place_of_fee([path]) == place_of_fee([folder, path]) == (str(path), 'line 7, under "Fees"')


def test_a_folder_with_nothing_to_read_says_what_is_read(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(BadInputError, match=r"No document with any text.*\.docx"):
        place_of_fee([tmp_path])
