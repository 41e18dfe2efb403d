import random
import re

import pytest

from rag_documents.cutting import SIZE, WHOLE, passages_of
from rag_documents.formats import read_document

SENTENCES = " ".join(f"Sentence {number} says a little." for number in range(300))


def cut(text, name="guide.md"):
    return list(passages_of(read_document(name, text.encode()), name))


def test_a_passage_has_the_headings_above_it_and_crosses_none():
    passages = cut("# Guide\n\nOne.\n\n## Fees\n\n### Late\n\nTwo.\n\n## Hours\n\n```\n# Three\n```\n")
    assert [(one.title, one.text, one.places[0]) for one in passages] == [
        ("Guide", "One.", 3),
        ("Guide > Fees > Late", "Two.", 9),
        ("Guide > Hours", "```\n# Three\n```", 13),
    ]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\ntitle: 'Fees'\n---\nText.", "Fees"),
        ("Opening hours\n\nAll day.", "Opening hours"),
        ("Text.", "guide"),
    ],
)
def test_a_document_is_titled_by_itself_or_by_its_name(text, title):
    assert {one.title for one in cut(text)} == {title}


def test_a_heading_underlined_with_tildes_starts_no_code():
    passages = cut("Guide\n=====\n\nLate fees\n~~~~~~~~~\n\nOne.\n\nRun:\n~~~~~\nls\n~~~~~\n", "guide.rst")
    assert [(one.title, one.text) for one in passages] == [
        ("Guide > Late fees", "One.\n\nRun:\n~~~~~\nls\n~~~~~")
    ]


def test_text_pasted_from_a_page_or_a_terminal_keeps_its_headings():
    assert cut("\x1b[1m#\xa0Fees\x1b[0m\r\n\r\n-\xa0One\r\n") == cut("# Fees\n\n- One\n")


def test_a_long_paragraph_is_cut_between_sentences():
    texts = [one.text for one in cut(SENTENCES)]
    assert " ".join(texts) == SENTENCES
    assert len(texts) > 3 and all(text.endswith(".") and len(text) <= 1.3 * SIZE for text in texts)


def test_steps_stay_whole_with_the_line_that_leads_in():
    steps = "To renew:\n\n" + "\n".join(f"{number}. Do the next thing with care." for number in range(1, 50))
    assert any(steps in one.text for one in cut(f"{SENTENCES}\n\n{steps}\n\n{SENTENCES}"))


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("Prices:\n\n| Part | Price |\n|---|---|\n", "| P{0} | {0} |\n"),
        ("<table>\n<tr><th>Part<th>Price\n", "<tr><td>P{0}<td>{0}\n"),
        ("```sh\n", "echo P{0} {0}\n"),
    ],
)
def test_each_part_of_a_long_block_repeats_its_opening(head, row):
    passages = cut(head + "".join(map(row.format, range(1000))))
    assert len(passages) > 5 and all(one.text.startswith(head) for one in passages)
    (found,) = (one for one in passages if "P777" in one.text)
    assert found.location_at(found.text.index("P777")) == f"line {head.count(chr(10)) + 778}"


def test_no_word_is_lost_and_each_is_on_the_line_that_is_given():
    draw = random.Random(1)
    starts = [
        "",
        "",
        "",
        "\n",
        "\n",
        "- ",
        "  - ",
        "1. ",
        "> ",
        "    ",
        "| ",
        "```\n",
        "|---|---|\n",
        "<div>",
    ]
    for _ in range(60):
        lines = [draw.choice(starts) + "é. W@ " * draw.choice([1, 1, 3, 40, 400]) for _ in range(30)]
        text = "\n".join(
            line.replace("@", str(at)) for at, line in enumerate("\n".join(lines).split("\n"), 1)
        )
        passages = cut(text)
        found = [(word, one) for one in passages for word in re.finditer(r"W(\d+)", one.text)]
        assert len(found) >= text.count("W") and {w[0] for w, _ in found} == set(re.findall(r"W\d+", text))
        assert all(one.places[one.text.count("\n", 0, w.start())] == int(w[1]) for w, one in found)
        assert max(len(one.text.encode()) for one in passages) < 8 * WHOLE
