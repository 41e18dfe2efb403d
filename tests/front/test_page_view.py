"""What the page is given to show, with no server or browser."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.request import NOT_SCORED, Answer
from rag_pipeline.conversation import Conversation
from rag_pipeline.front.openai.rows import Row
from rag_pipeline.front.page.excerpts import excerpt
from rag_pipeline.front.page.view import view_of

TABLE = "Fees:\n\n| Plan | Fee |\n|---|---|\n| Café | 5 |\n| Pro | **9** euros |\n| Max | 20 |\n"
ANSWER = Answer(
    "1932", "ok", "raw", "1932", "stop", -0.1, (0, 13, 17), False, 9, 2, "digest", "bundle", 0.979
)


def span(text, part):
    return text.index(part), text.index(part) + len(part)


def view(context=("It opened in 1932.",), **fields):
    return view_of(Row(Conversation("When?"), list(context), None), dataclasses.replace(ANSWER, **fields))


def test_a_row_comes_with_its_head_and_without_its_neighbours():
    assert excerpt(TABLE, span(TABLE, "| Pro | **9** euros |"), span(TABLE, "9** euros")) == [
        {"kind": "head", "cells": [("", "", "Plan"), ("", "", "Fee")]},
        {"kind": "row", "cells": [("", "", "Pro"), ("", "9 euros", "")]},
    ]


def test_steps_keep_their_numbers_and_depth():
    text = "Do this:\n\n3. Open [it](http://a.test).\n   - gently\n4. Shut it.\n\nThen rest."
    shown = excerpt(text, (0, text.index("\n\nThen")))
    assert [(one["kind"], one["depth"], one["number"], "".join(one["text"])) for one in shown] == [
        ("prose", 0, None, "Do this:"),
        ("item", 1, 3, "Open it."),
        ("item", 2, None, "gently"),
        ("item", 1, 4, "Shut it."),
    ]


@given(
    st.sampled_from(["", "# Head\n\n", "- a\n\n"]),
    st.lists(st.text("aé𝄞", min_size=1), min_size=3),
    st.data(),
)
def test_the_mark_is_the_answers_own_words(before, words, data):
    first, marked, last = sorted(data.draw(st.integers(0, len(words) - 1)) for _ in range(3))
    starts = [len(before) + sum(len(word) + 1 for word in words[:at]) for at in range(len(words) + 1)]
    shown, mark = (starts[first], starts[last + 1] - 1), (starts[marked], starts[marked + 1] - 1)
    (block,) = excerpt(before + " ".join(words), shown, mark)
    assert "".join(block["text"]) == " ".join(words[first : last + 1]) and block["text"][1] == words[marked]


@pytest.mark.parametrize(
    ("calibrated", "words"),
    [(True, "97% likely to be right"), (False, "97% (not calibrated"), (None, "97% (perhaps not calibrated")],
)
def test_only_a_fitted_confidence_is_called_a_chance(calibrated, words):
    assert words in view(calibrated=calibrated)["sureness"]


def test_a_stored_repository_that_gives_no_quotation_still_shows_the_place():
    ((block,),) = (quotation["blocks"] for quotation in view()["quotations"])
    assert block["text"] == ("It opened in ", "1932", ".")


def test_a_refusal_gives_both_figures_and_the_best_passages_with_nothing_marked():
    withheld = {"status": "no_answer", "method": "low_confidence", "text_output": "", "confidence": 0.699}
    places = {"quote_source": (2, 0, 5), "passage_scores": (-5, 1, 2, 0)}
    shown = view(
        ["first", "second", "third one", "fourth"], threshold=0.7, calibrated=True, **withheld, **places
    )
    assert (
        shown["refusal"].endswith("69% likely to be right, under the threshold of 70%.")
        and not shown["sureness"]
    )
    texts = [quotation["blocks"][0]["text"] for quotation in shown["quotations"]]
    assert texts == [("", "", "third"), ("", "", "second"), ("", "", "fourth")]


@pytest.mark.parametrize(
    ("confidence", "threshold", "words"),
    [(0.5689, 0.569, "56% (not calibrated), under the threshold of 57%"), (0.1, 0.30000001, "of 30%")],
)
def test_a_withheld_answer_never_seems_to_reach_the_threshold(confidence, threshold, words):
    withheld = {"status": "no_answer", "method": "low_confidence", "calibrated": False}
    assert words in view(confidence=confidence, threshold=threshold, **withheld)["refusal"]


def test_a_passage_that_is_shown_in_part_says_so():
    shown = view(["word " * 200, "Short."], status="no_answer", method="abstention", source=(-1, -1, -1))
    assert [quotation["is_cut"] for quotation in shown["quotations"]] == [True, False]


def test_a_text_is_called_too_long_only_where_nothing_searched_the_rest():
    assert view(input_truncated=True, passage_scores=(2.5,))["cautions"] == []
    assert "only a part" in view(input_truncated=True, passage_scores=(NOT_SCORED,))["cautions"][0]


def test_a_guess_says_that_it_is_one():
    cautions = " ".join(view(status="fallback", source=(-1, -1, -1))["cautions"])
    assert "a guess" in cautions and "own words" in cautions
