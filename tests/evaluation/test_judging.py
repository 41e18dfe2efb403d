"""The rule for "right", and the scores beside it."""

from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.judging import verdicts
from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question, read_questions
from rag_evaluation.scoring import exact_match, holds_answer, token_f1
from tests.support.needs import data_file

MILL = "The mill was built in 1887 by Ada Thorne."
PARAGRAPH = f"{MILL} The river floods each spring. Its wheel is made of oak. It still grinds oats on Sundays."
TIMEOUTS = "The default timeout is 30 seconds, and the longest timeout is 900 seconds."
FLOOD = (
    "The owners moved the mill uphill because the river flooded its cellar every spring, "
    "which spoiled the stored grain and rotted the wooden gears."
)


def asked(question, *answers, **fields):
    return Question(1, question, ("",), answers, **fields)


# A question, its true answer, replies that are right, and replies that are wrong.
CASES = [
    ("How long?", "900 seconds", ["900", "900 s", "up to 900 sec"], ["30 seconds", "900 minutes", "seconds"]),
    ("What dose?", "25 mg", ["25mg", "25.0 mg", "twenty-five milligrams"], ["2.5 mg", "25 g", "250 mg"]),
    ("How many?", "1,200", ["1200", "1\u202f200", "1.2 thousand", "about 1,200 people"], ["1.200", "12,000"]),
    ("What price?", "$5", ["5 dollars", "five dollars", "USD 5", "$5.00", "5"], ["€5", "5%", "$5 million"]),
    ("What cost?", "$2.5 million", ["$2,500,000", "$2.5m", "2.5 million"], ["$2.5 billion", "$2.5"]),
    ("How cold?", "-5 °C", ["−5°C", "minus 5 degrees Celsius"], ["5 °C", "-5 °F"]),
    ("What change?", "(35.8)", ["-35.8", "$(35.8)", "a change of (35.8)"], ["35.8"]),
    ("What change?", "35.8", ["35.80", "35,8"], ["-35.8", "(35.8)", "358"]),
    ("What size?", "20 GiB–64 TiB", ["20 GiB to 64 TiB", "20GiB-64TiB"], ["20 GiB–16 TiB", "20 TiB–64 GiB"]),
    ("What share?", "20-30%", ["20% to 30%", "between 20 and 30 percent"], ["20%", "20-40%"]),
    ("Which version?", "3.10", ["Python 3.10", "v3.10"], ["3.1", "3.10.2", "310"]),
    ("What is needed?", "Python 3.10", ["3.10"], ["Python 3.1", "Ruby 3.10"]),
    ("Which build?", "1.2.3", ["v1.2.3"], ["12.3", "1.2.4", "1.2"]),
    ("When?", "May 1, 2018", ["1 May 2018", "2018-05-01", "1st of May, 2018"], ["May 2, 2018", "2018"]),
    ("When?", "2024-01-05", ["Jan. 5, 2024"], ["2024-05-01"]),
    ("In what year?", "May 1, 2018", ["2018"], ["2017"]),
    ("When?", "1887", ["in 1887", "3 June 1887", MILL], ["1887 or 1889", "188", PARAGRAPH]),
    ("At what time?", "10:30", ["at 10:30"], ["10:45", "1030"]),
    ("Is it open?", "true", ["yes", "Yes.", "True", "Yes, on Sundays."], ["no", "false", "open"]),
    ("Is it open?", "no", ["False", "No, it closed."], ["yes", "no one knows", "It is not open."]),
    ("Is it open?", "Yes, it is open on Sundays.", ["yes"], ["no", "No, it is open on Sundays."]),
    ("Who built it?", "Ada Thorne", ["Thorne", "ada thorne.", MILL], ["Ada Lovelace", PARAGRAPH]),
    ("Which king?", "Henry VIII", ["King Henry VIII"], ["Henry VII"]),
    ("Which virus?", "H1N1", ["the H1N1 virus"], ["H5N1"]),
    ("Which band?", "The Who", ["the Who"], ["The Kinks"]),
    ("Which language?", "C++", ["C++"], ["C#", "C"]),
    ("Is it covered?", "not covered", ["It isn't covered."], ["covered"]),
    ("Which body?", "World Health Organization (WHO)", ["WHO", "World Health Organization"], ["World Bank"]),
    ("How far?", "100 km (62 mi)", ["100 kilometres", "62 miles"], ["62 km"]),
    ("Which symptoms?", "fever and cough", ["cough, fever"], ["fever"]),
    ("Is Oslo or Bergen older?", "Oslo", ["Oslo"], ["Bergen", "Oslo or Bergen"]),
    ("桥在哪里？", "哥本哈根", ["在哥本哈根"], ["马尔默"]),
    ("When was the mill built?", MILL, ["in 1887", MILL], ["the mill", "built", "Ada Thorne", "1889"]),
    ("Who built the mill?", MILL, ["Ada Thorne", "Thorne"], ["1887", "the mill was built", "Ada Byron"]),
    ("What is the longest timeout?", TIMEOUTS, ["900 seconds"], ["30 seconds", "seconds", "timeout"]),
    ("What is the capital of Peru?", "The capital of Peru is Lima.", ["Lima"], ["Peru", "Cusco"]),
    ("What colours has it?", "Its colours are red, green and blue.", ["blue, green, red"], ["red", "blue"]),
    ("Why was the mill moved?", FLOOD, ["the river flooded its cellar"], ["the mill", "wooden", PARAGRAPH]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("question", "answer", "right", "wrong"), CASES, ids=[case[1][:30] for case in CASES]
)
def test_a_reply_is_judged_as_a_person_would(question, answer, right, wrong):
    replies = [answer, *right, *wrong, ""]
    assert [text for text in replies if is_right(asked(question, answer), text)] == [answer, *right]


def test_only_a_refusal_is_right_where_there_is_no_answer():
    assert is_right(asked("When?"), "", quote=MILL) and not is_right(asked("When?"), "1887")
    assert not is_right(Question(1, "Unlabelled?"), "")


def test_a_quotation_counts_only_against_a_long_reference():
    quote = "Each spring the river flooded the cellar and spoiled the grain."
    why = asked("Why was the mill moved?", FLOOD)
    assert is_right(why, "spring", quote) and not is_right(why, "", quote)
    assert not is_right(why, "oak", "Its wheel is made of oak.")
    assert not is_right(why, "oak", " ".join([quote, *(f"word{n}" for n in range(30))]))
    assert not is_right(asked("Who built the mill?", MILL), "1887", MILL)
    assert not is_right(asked("What is the longest timeout?", TIMEOUTS, kind="long"), "30 seconds", TIMEOUTS)


def test_evidence_counts_as_a_long_reference_does():
    evidence = ("A surveyor had warned that the bank was sinking.",)
    assert is_right(asked("Why was the mill moved?", FLOOD, evidence=evidence), "sinking", evidence[0])
    assert not is_right(asked("Was the mill moved?", "yes", evidence=evidence), evidence[0])


def test_a_list_needs_every_item():
    question = asked("What were the sales?", "$182; $128", answer_items=("$182", "$128"))
    assert is_right(question, "| Sales | 182 | 128 | 138 |") and is_right(question, "$128 and $182")
    assert not is_right(question, "$182", "| Sales | 182 | 128 |")
    assert not is_right(question, " ".join(map(str, range(120, 190))))
    grades = asked("Which grades?", "A; high marks", answer_items=("A", "high marks"))
    assert is_right(grades, "A, high marks") and not is_right(grades, "high marks")


def test_a_tables_cell_may_lack_its_scale_but_not_be_the_whole_row():
    question = asked("What were the costs in 2019?", "4,203", kind="table")
    assert all(is_right(question, text) for text in ("$4,203 million", "4203", "(4,203)"))
    assert not any(is_right(question, text) for text in ("| Costs | 4,203 | 3,900 |", "-4,203", "4.203"))
    assert not is_right(question, "| Item | Sum |\n| --- | --- |\n| Costs | 4,203 |\n| Tax | 310 |")


PIECES = st.sampled_from([*"1209.,-–()$%/: \n|aé橋٣²ſİ", " and ", "May ", " million", "no", "one", "km"])
TEXTS = st.lists(PIECES, max_size=12).map("".join)


@given(TEXTS, TEXTS, TEXTS.filter(str.strip))
def test_any_text_can_be_judged_and_is_right_against_itself(question, reply, answer):
    assert is_right(asked(question, answer), reply, reply) in (True, False)
    assert 0 <= token_f1(reply, [answer]) <= 1
    assert is_right(asked(question, answer), answer) and exact_match(answer, [answer])


@pytest.mark.parametrize("name", ["aws", "boolq", "clapnq", "covid", "nq", "tatqa-list", "tatqa-table"])
def test_a_true_answer_is_right_and_another_rows_seldom_is(name):
    questions = read_questions(data_file(f"{name}.jsonl"))
    assert [q.id for q in questions if not all(is_right(q, answer) for answer in q.answers)] == []
    pairs = zip(questions, questions[7:], strict=False)
    assert fmean(is_right(q, other.answers[0]) for q, other in pairs if q.answers != other.answers) < 0.02


def test_the_rule_agrees_with_the_labels_that_it_was_not_tuned_on():
    rows = [row for row in verdicts(data_file("squad.jsonl").parent) if row["part"] != "tuning"]
    assert fmean(row["rule"] == row["right"] for row in rows) >= 0.93


@pytest.mark.parametrize(
    ("prediction", "answers", "f1", "exact"),
    [
        ("The Eiffel Tower.", ["eiffel tower"], 1, 1),
        ("in 1887", ["1889", "1887"], 2 / 3, 0),
        ("1,200", ["1200"], 1, 1),
        ("yes", ["True"], 1, 1),
        ("2000", ["July 2000"], 2 / 3, 0),
        ("1914–1918", ["1914-1918"], 1, 1),
        ("COVID-19", ["covid19"], 1, 1),
        ("30 seconds", ["900 seconds"], 0, 0),
        ("2.5 mg", ["25 mg"], 0, 0),
        ("-5", ["5"], 0, 0),
        ("5%", ["$5"], 0, 0),
        ("May 2, 2018", ["May 1, 2018"], 0, 0),
        ("", [], 1, 1),
        ("Paris", [], 0, 0),
        ("a", [], 0, 0),
        ("", ["A"], 0, 0),
        ("a", ["A"], 1, 1),
        ("", [""], 1, 1),
    ],
)
def test_scores(prediction, answers, f1, exact):
    assert (token_f1(prediction, answers), exact_match(prediction, answers)) == (pytest.approx(f1), exact)


def test_a_passage_holds_an_answer_only_as_whole_words():
    assert holds_answer("It opened in July, 2000.", ["1999", "july 2000"])
    assert not holds_answer("It opened in 2000.", ["20", "the"])
