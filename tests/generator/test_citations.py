"""A citation points at the evidence: the right occurrence, whole words, and text as PDFs give it."""

import json

import pytest

from rag_generator.request import Request
from tests.support.needs import DATA, absent
from tests.support.scripted import scripted_pipeline
from tests.support.traffic import in_process


def cited(question, written, *passages):
    """The passages, joined by " | ", with the citation in braces."""
    [answer] = scripted_pipeline(written).answer([Request(question, passages)])
    (index, start, end), marked = answer.source, list(passages)
    if index >= 0:
        assert passages[index][start:end] == answer.text_output
        marked[index] = f"{passages[index][:start]}{{{answer.text_output}}}{passages[index][end:]}"
    return " | ".join(marked)


@pytest.mark.parametrize(
    ("question", "written", "expected"),
    [
        # The occurrence that supports the answer.
        ("How many masts has the ship?", "three", "The ship has three decks. The ship has {three} masts."),
        ("How many masts has the ship?", "three", "It has {three} masts. It has three decks."),
        ("When was the mill sold?", "1901", "The inn was built in 1901. | The mill was sold in {1901}."),
        ("What is the port for metrics?", "80", "- web: 80\n- metrics: {80}\n- admin: 80"),
        ("What drives the pump?", "steam", "The hall is full of steam. {Steam} drives the pump."),
        # Never a part of a word or a number.
        ("How many?", "2", "Unpack the .bz2 file."),
        ("How many?", "2", "Unpack the .bz2 file into {2} folders."),
        ("Which?", "0", "Version 2.0 is out."),
        ("Which?", "2", "Version 2.0 is out."),
        ("Which?", "8", "It reads UTF-8."),
        ("Which?", "30", "It opens at 9:30."),
        ("Which?", "5", "It fell to -5 degrees."),
        ("Which?", "000", "It costs 1,000 crowns."),
        ("Which?", "size", "Set max_size first."),
        ("Which?", "2", "The answer is {2}. Then stop."),
        ("Which?", "1914", "It ran {1914}-1918."),
        # A yes or no only where it is a quotation.
        ("Is the licence free?", "no", "The licence has a fee. | With no details at all, it fails."),
        ("Is the licence free?", "no", "The licence is free to read, with no warranty."),
        ("Is the room free?", "No", "Room No. 5 is free."),
        ("Is the licence free?", "no", "Is the licence free? {No}, it costs ten crowns."),
        ("Is compression enabled?", "yes", "Logging: yes\n\nColour: no\n\nCompression enabled: {yes}"),
        ("Is the licence free?", "yes", "She asked him to dance, and he said yes."),
        # Text as PDFs give it.
        ("Where?", "Rotterdam", "It sank near {Rotter-\ndam} in May."),
        ("Where?", "Rotterdam", "It sank near {Rotter-\r\n  dam} in May."),
        ("Where?", "Rotterdam", "It sank near {Rot\xadter\xaddam} in May."),
        ("Who?", "the chief officer", "Ask {the chief oﬃcer} first."),
        ("What kind?", "fire-proof", "The door is {fire-\nproof} now."),
        ("Where?", "dam", "It sank near Rotter-\ndam in May."),
    ],
)
def test_what_is_cited(question, written, expected):
    passages = expected.replace("{", "").replace("}", "").split(" | ")
    assert cited(question, written, *passages) == expected


def test_the_default_bundle_reads_passages_as_pdfs_give_them(repository):
    if not (path := DATA.parent / "cases" / "passages.jsonl").exists():
        absent("../shared/cases/passages.jsonl is absent")
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    with in_process(repository) as pipeline:
        answers = list(pipeline.answer(Request(row["question"], tuple(row["context"])) for row in rows))
    for row, answer in zip(rows, answers, strict=True):
        assert answer.text_output == row["expected"]
        assert list(answer.source) == row.get("source", list(answer.source))
        assert answer.source[0] in answer.passages_read
