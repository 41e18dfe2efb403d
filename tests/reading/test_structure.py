"""Markdown -> the windows that the models read, and their places in the caller's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.answering import quotes
from rag_generator.reading.passages import Passages


def windows(*context, titles=(), with_targets=False):
    return [one for one in Passages(context, titles, reads_markdown=True).windows(with_targets) if one]


def read(*context, **options):
    return [window.headed for window in windows(*context, **options)]


def test_a_window_carries_its_title_and_the_headings_above_it():
    text = "# Ferry\n\n## Fares\n\nCheap.\n\n## Times\n\nHourly."
    assert read(text, titles=["Guide"]) == ["Guide: Ferry: Fares: Cheap.", "Guide: Ferry: Times: Hourly."]


def test_plain_text_is_read_as_it_is():
    text = "Multiply 2*3*4 in snake_case, as C:\\temp\\a.txt says."
    assert [(one.text, one.layout) for one in windows(text)] == [(text, None)]


def test_markup_is_not_read_but_a_target_can_be_asked_for():
    text = "See the [form](https://example.org/f) ![a](data:image/png;base64,AAAA) in **May**\\."
    text += "\n\n```sh\nrun\n```"
    assert read(text) == ["See the form  in May.\nrun"]
    assert "https://example.org/f" in read(text, with_targets=True)[0]


@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("| Depot | Vans |\n|---|---|\n| Yarm | 175 |", "Depot: Yarm in Vans is 175."),
        ("<table><tr><th>Depot<th>Vans<tr><td>Yarm<td>175</table>", "Depot: Yarm in Vans is 175."),
        (
            "| | Vans | |\n|---|---|---|\n| | 2019 | 2018 |\n| Yarm | 7 | 5 |",
            "Yarm in Vans 2019 is 7. Yarm in Vans 2018 is 5.",
        ),
        (
            "| | 2019 | 2018 |\n|---|---|---|\n| Sales | $M | $M |\n| Yarm | 7 | 5 |",
            "Sales: Yarm in 2019 $M is 7. Yarm in 2018 $M is 5.",
        ),
        ("| | Vans |\n|---|---|\n| June | |\n| North: | |\n| Yarm | 7 |", "June: North: Yarm in Vans is 7."),
        (
            '<table><tr><th><th colspan="2">Vans<tr><th><th>New<th>Old<tr><td>Yarm<td>7<td>5</table>',
            "Yarm in Vans New is 7. Yarm in Vans Old is 5.",
        ),
    ],
)
def test_a_row_is_a_window_with_its_columns_headings(table, last):
    assert read(table)[-1] == last


def test_the_last_of_thousands_of_rows_still_has_its_headings():
    table = "| Depot | Vans |\n|---|---|\n" + "".join(f"| Depot {n} | {n + 7} |\n" for n in range(3000))
    found = read(table)
    assert (len(found), found[-1]) == (3000, "Depot: Depot 2999 in Vans is 3006.")


def test_rows_in_a_later_chunk_get_the_head_from_an_earlier_one():
    chunks = "| Depot | Vans |\n|---|---|\n| Alder | 9 |", "| Yarm | 175 |\n| Zeal | 3 |"
    assert "Yarm in Vans is 175." in read(*chunks, titles=["Depots"] * 2)[1]


def test_steps_stay_whole_with_their_lead_in():
    steps = "".join(f"1. Turn valve number {n} a quarter turn to the left.\n" for n in range(12))
    *_, last = read("The pump is old. " * 55 + f"\n\nTo drain it:\n\n{steps}")
    assert "To drain it:\n1. Turn valve number 0" in last
    assert "\n12. Turn valve number 11" in last


PIECES = (
    *("# ", "## ", "\n", "\n\n", "- ", "1. ", "  ", "> ", "```", "`", "**", "*", "\\.", "&amp;", "\r\n"),
    *("| a | b |\n|---|---|\n", "| é | 12 |\n", "|", "<table><tr><td>", "<td>", "</table>", "<!--", "-->"),
    *("[word](https://example.org/x)", "![i](u)", "Tromsø is cold. ", "word ", "東京", "long " * 200),
)


@given(st.lists(st.sampled_from(PIECES), max_size=24).map("".join))
def test_whatever_the_markup_a_quotation_is_the_callers_own_text(text):
    for window in windows(text):
        quote = quotes.likeliest("word cold", [window])
        assert quote.words == text[quote.start : quote.end]
        assert 0 < len(quote.words) <= quotes.LONGEST_QUOTE
