"""Stops, and what a stream may hand out when."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extractor import Contract, StreamExtractor, extract
from tests.support.extraction import extracted, streamed


def first(*stop):
    return Contract(["Answer:"], stop=stop, pick="first")


@pytest.mark.parametrize("stops", list(itertools.permutations(["@@", ";", "n; x @@ y"])))
def test_the_earliest_stop_wins_in_any_order(stops):
    assert extracted("Answer: Bern; x @@ y", first(*stops)).answer == "Ber"
    assert extracted("Answer: Bern; x @@ z", first(*stops)).answer == "Bern"


@given(st.text("xyz", max_size=20), st.lists(st.text("xyz", min_size=1, max_size=4), max_size=4))
def test_stops_agree_with_a_plain_search(body, stops):
    end = min((body.index(stop) for stop in stops if stop in body), default=len(body))
    assert extracted(f"Answer: {body}", first(*stops)).answer == (body[:end] or None)


def test_no_part_of_a_stop_leaks():
    pieces, _ = streamed(["Answer: Riga", " HA", "LT_", "NOW and on"], first("HALT_NOW"))
    assert pieces == ["Riga", "", "", "", ""]


def test_text_that_was_held_back_is_flushed():
    pieces, _ = streamed(["Answer: Plan", " H"], first("HALT"))
    assert pieces == ["Plan", "", " H"]


def test_a_stop_inside_a_chunk():
    pieces, result = streamed(["Answer: Volga", "!\nSee", " the map"], first("\n"))
    assert "".join(pieces) == result.answer == "Volga!"


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Which gas?\nAnswer:", "\n\nargon\n\nmore"),
        (None, "Hm.\n\nAnswer:\n\nargon\n\nAnswer: neon"),
        (None, "Answer: argon\r\n\r\nmore"),
        (None, "The answer is argon. Yes.\n\nThe answer is neon."),
    ],
)
def test_a_white_space_stop_waits_for_the_answer(prompt, text):
    assert extracted(text, Contract(stop=["\n\n"]), prompt).answer == "argon"


def test_a_white_space_stop_ends_an_undelimited_answer():
    assert extracted("\nargon\nmore", Contract(stop=["\n"], require_delimiter=False)).answer == "argon"


def test_an_answer_after_a_stop_was_never_written():
    text = "Action: count\nObservation: 12 left\nFinal Answer: 12"
    result = extracted(text, Contract(["Final Answer:"], stop=["\nObservation:"]))
    assert result.status == "fallback"
    assert "12" not in result.answer


def test_a_character_split_between_chunks():
    pieces, result = streamed([bytes([byte]) for byte in "Answer: Львів 🙂".encode()], first())
    assert "".join(pieces) == result.answer == "Львів 🙂"


def test_bytes_that_are_not_utf8_become_replacement_characters():
    assert extract(b"Answer: a\xffb\xd0").answer == "a\ufffdb\ufffd"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("Answer: ", ""), ("<answer>", "</answer>"), ('{"answer": "', '"}'), ("\\boxed{", "}")],
)
def test_with_pick_first_each_word_flows_as_it_comes(opening, closing):
    words = ["Wide", " rivers", " run", " slowly"]
    pieces, _ = streamed(["Hm. " * 5000, opening, *words, closing], Contract(pick="first"))
    assert pieces == ["", "", *words, "", ""]


def test_with_pick_last_nothing_flows_before_the_end():
    assert streamed(["Answer: 3", "\nAnswer: 4"])[0] == ["", "", "4"]


@pytest.mark.parametrize("pick", ["first", "last"])
@pytest.mark.parametrize("ending", [" HALT", "\n\nx", "</s>", "\nQuestion: why"])
def test_stopped_says_when_generation_may_end(pick, ending):
    stream = StreamExtractor(Contract(stop=["HALT", "\n\n"], pick=pick))
    stream.feed("Hm.\n\nAnswer: Riga")
    assert not stream.stopped
    stream.feed(ending)
    assert stream.stopped
    assert stream.finish("length")[1].status == "ok"
