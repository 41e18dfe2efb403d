"""What a question's words say of the answer that it wants."""

import pytest

from rag_generator.reading.questions import asked, is_bare_question
from rag_generator.reading.typos import Typos


@pytest.mark.parametrize(
    ("question", "answer_type"),
    [
        ("Does the ferry take bicycles?", "yes_no"),
        ("In winter, can I cross at night?", "yes_no"),
        ("Do you know if the ferry runs?", "yes_no"),
        ("Can I pay by card or cheque?", "yes_no"),
        ("Is the ferry running or not?", "yes_no"),
        ("Is the ferry red or blue?", "phrase"),
        ("Can you tell me who built the ferry?", "phrase"),
        ("if a ship has two hulls it is called a", "phrase"),
        ("What are the small boats called in Venice?", "phrase"),
        ("How many cars fit?", "phrase"),
        ("How do I book?", "passage"),
        ("I want to change my ticket", "passage"),
        ("I want to know the fare", "phrase"),
        ("Tell me about the night crossing", "passage"),
        ("Why is it late?", "passage"),
        ("Which ports does it call at?", "list"),
        ("What was the fare in 2018 and 2019?", "list"),
        ("What was the change in the fare between 2018 and 2019?", "phrase"),
        ("What is the length and width of the deck?", "list"),
    ],
)
def test_the_type_of_answer(question, answer_type):
    assert [one.answer_type for one in asked(question)] == [answer_type]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Who built it and how long is it?", ["Who built it", "how long is it?"]),
        ("Who built it? Where is it now?", ["Who built it?", "Where is it now?"]),
        ("When and where was she born?", ["When was she born?", "where was she born?"]),
        ("When was it built, and why?", ["When was it built", "why was it built"]),
        ("Who wrote Pride and Prejudice?", ["Who wrote Pride and Prejudice?"]),
    ],
)
def test_two_questions_in_one(text, parts):
    assert [one.question for one in asked(text)] == parts


def test_a_prompt_with_a_statement_is_no_bare_question():
    assert is_bare_question("Does the warranty cover water damage?")
    assert not is_bare_question("The warranty covers rust. Does it cover water damage?")


@pytest.mark.parametrize(
    ("question", "mended"),
    [
        ("when is the harbuor clossed", "when is the harbour closed"),
        ("when is Harbuor closed", "when is Harbuor closed"),  # a name
        ("when are the harbours closed", "when are the harbours closed"),
    ],
)
def test_only_a_slip_is_mended(question, mended):
    typos = Typos(question, lambda word: False)
    typos.read("The harbour is closed in May.")
    assert typos.mended() == mended
