"""Citation markers, lists of sources, other scripts' full stops, reasons and several boxes."""

import pytest

from extractor import Contract
from tests.support.extraction import extracted

picks = pytest.mark.parametrize("pick", ["first", "last"])


@picks
@pytest.mark.parametrize(
    ("text", "answer", "citations"),
    [
        ("Answer: twelve weeks [2][5]", "twelve weeks", ("[2]", "[5]")),
        ("The answer is twelve weeks[2], [5].", "twelve weeks", ("[2]", "[5]")),
        ("The answer is 1887.[1] It burned later.", "1887", ("[1]",)),
        ("The answer is 1887. [1, 3] It burned later.", "1887", ("[1, 3]",)),
        ("The answer is 1887. [[1887]] is a link.", "1887", ()),
        ("Answer: Ghent [1] and Bruges[2] [1].", "Ghent and Bruges.", ("[1]", "[2]")),
        ("Answer: **Ghent**【4:0†towns.pdf】", "Ghent", ("【4:0†towns.pdf】",)),
        ("<answer>oak[^3] [doc2]</answer>", "oak", ("[^3]", "[doc2]")),
        ("Answer: oak [1](https://example.org/a)", "oak", ("[1](https://example.org/a)",)),
        ('{"answer": "Ghent [Source 2]"}', "Ghent", ("[Source 2]",)),
    ],
)
def test_markers_leave_the_answer(text, answer, citations, pick):
    result = extracted(text, Contract(pick=pick))
    assert (result.answer, result.status, result.citations) == (answer, "ok", citations)


@pytest.mark.parametrize(
    "answer",
    [
        *("a[1]", "[1]", "[1][2]", "[1, 2]", "x = [1]", "use argv[1]", "m[1][2]", "f(x)[1]", "row_ids[2]"),
        *("the interval [1, 2]", "('a', [1])", "Ghent [0]", "the film [1962]", "`call foo [1]`", "scores[3]"),
    ],
)
def test_indexes_and_lists_stay_whole(answer):
    result = extracted(f"Answer: {answer}", Contract(pick="first"))
    assert (result.answer, result.citations) == (answer.strip("`"), ())


@picks
@pytest.mark.parametrize(
    "tail",
    [
        *("\nSOURCES: a.pdf", " SOURCES: a.pdf", "\n\n## References\n1. a", "\nCitations: [1]"),
        *("\n\n**Sources**\n- a", "\n\n---\n**Sources:** a", "\r\nSource: a.pdf", "\n### Sources"),
    ],
)
def test_a_list_of_sources_ends_the_answer(tail, pick):
    assert extracted(f"Answer: ten days{tail}", Contract(pick=pick)).answer == "ten days"
    assert extracted(f"ten days{tail}", Contract(pick=pick, require_delimiter=False)).answer == "ten days"


def test_the_word_alone_ends_nothing():
    answer = "two kinds\nSources\nSinks, and these references: none"
    assert extracted(f"Answer: {answer}").answer == answer
    assert extracted("FINAL ANSWER:\nSOURCES: a.pdf").method == "empty_answer"


@picks
@pytest.mark.parametrize(
    ("delimiter", "text", "answer"),
    [
        ("答案是", "所以答案是北京。再看一遍。", "北京"),
        ("答案是", "答案是：3.5，因为一半。", "3.5"),
        ("答案为", "答案为七。[2]再看。", "七"),
        ("答えは", "よって答えは東京です。次に確認する。", "東京"),
        ("उत्तर है", "सही उत्तर है: दिल्ली। अब जाँचें।", "दिल्ली"),
        ("答案：", "答案：先加水。再加盐。", "先加水。再加盐。"),
        ("answer is", "The answer is (B) as ice floats.", "(B)"),
        ("Answer:", "Answer: D, because steam rises.", "D"),
        ("Answer:", "Answer: **A** - since it is cold.", "A"),
        ("Answer:", "Answer: A tale as old as time", "A tale as old as time"),
        ("The answer is", "The answer is 8, but the closest answer is 7.", None),
    ],
)
def test_where_a_sentence_ends(delimiter, text, answer, pick):
    expected = answer or {"first": "8", "last": "7"}[pick]
    assert extracted(text, Contract([delimiter], pick=pick)).answer == expected


@picks
@pytest.mark.parametrize(
    "text",
    [
        r"So \boxed{3}, \boxed{-1}.",
        r"Hence $x = \boxed{3}$ or $x = \boxed{-1}$.",
        r"\[ \boxed{3} \quad \text{and} \quad \boxed{-1} \]",
        r"The width is \boxed{3} metres and the depth is \boxed{-1}, or \boxed{-1} again.",
        "\\[\\boxed{3}\\]\nand\n\\[\\boxed{-1}\\]",
    ],
)
def test_boxes_of_one_statement_are_one_answer(text, pick):
    result = extracted(text, Contract(pick=pick))
    assert (result.answer, result.status) == ("3, -1", "ok")


def test_a_corrected_box_is_no_list_and_a_cut_one_is_not_ok():
    for text in (
        r"\boxed{3}, no wait, \boxed{4}",
        r"\boxed{3}. Checking, \boxed{4}",
        r"\boxed{3}, so \boxed{4}",
    ):
        assert extracted(text).answer == "4"
    assert extracted(r"\boxed{3}, \boxed{-").status == "truncated"
    assert extracted(", ".join(rf"\boxed{{{n}}}" for n in range(70))).status == "truncated"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Tin bends.\n\nOn balance, steel (C) should last longest.", "C"),
        ("The output is 12 units, at the peak.", "12"),
        ("The span is 4. This is because x = 2.", "4"),
    ],
)
def test_guesses_from_a_last_sentence(text, answer):
    assert (extracted(text).answer, extracted(text).status) == (answer, "fallback")
