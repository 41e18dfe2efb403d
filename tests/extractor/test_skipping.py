"""What is not the answer: echoes, passages, placeholders, reasoning, special tokens and run-ons."""

import pytest

from extractor import Contract
from tests.support.extraction import extracted

PASSAGE = "Context: Notice. May dogs come in? Answer: Only on a lead. The park shuts at dusk."
QUESTION = f"{PASSAGE}\n\nQuestion: When does the park shut?"
PROMPT = f"{QUESTION}\n\nAnswer:"
DIRECT = Contract(["Answer:"], require_delimiter=False, pick="first")

both_picks = pytest.mark.parametrize("pick", ["first", "last"])


@both_picks
@pytest.mark.parametrize(
    "echo",
    [
        "",
        PROMPT,
        f"<s> {PROMPT}",
        " ".join(PROMPT.split()),
        PROMPT.replace(":", " :"),
        "Question: When does the park shut?\nAnswer:",
        "Answer:",
    ],
)
def test_an_echo_is_skipped_and_its_stops_do_not_fire(echo, pick):
    text = f"{echo} at dusk"
    result = extracted(text, Contract(["Answer:"], stop=["Question:", "\n\n"], pick=pick), PROMPT)
    assert (result.answer, result.status, result.method) == ("at dusk", "ok", "after_prompt")
    assert result.span == (len(text) - 7, len(text))


def test_an_echo_without_the_prompts_special_tokens():
    prompt = "<|im_start|>user\nSay Answer: no<|im_end|>\n<|im_start|>assistant\n"
    assert extracted("user\nSay Answer: no\nassistant\nAnswer: yes", DIRECT, prompt).answer == "yes"


@pytest.mark.parametrize("text", [PROMPT, PROMPT[:60]])
def test_an_echo_alone_is_no_answer(text):
    assert extracted(text, DIRECT, PROMPT).status == "no_answer"


def test_an_answer_that_begins_the_prompt_is_no_echo():
    prompt = "Ada Lovelace wrote it.\n\nWho wrote it?\n\nAnswer:"
    assert extracted("Ada Lovelace", DIRECT, prompt).answer == "Ada Lovelace"


@pytest.mark.parametrize("prompt", [PROMPT, None])
@pytest.mark.parametrize(
    "answer",
    [
        *("U.S.", "$40", "5 * 3", "{id}", "x < 5", "(1981)", "Yahoo!", "none", "no", "Unknown Pleasures"),
        *("C++", "__init__", "Context", "*", "#1", "<b>", "[1]", '"Hey Jude"', "$5 to $10", "M\ufffdnchen"),
        *("No Answer Records", "...And Justice for All", "Avenue Q: the musical", "0"),
    ],
)
def test_a_bare_answer_comes_through_undamaged(answer, prompt):
    result = extracted(answer, DIRECT, prompt)
    assert (result.answer, result.status) == (answer, "ok")


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Q: Where?\nA: So the answer is", " Oslo. It is cold."),
        ("Where? <answer>", "Oslo</answer>"),
        ('Where? {"answer": "', 'Oslo"}'),
        ("Where?\n**Answer:** ", "Oslo"),
        ("Where? Answer:", "<think>Answer: Rome?</think> Oslo"),
    ],
)
def test_a_prompt_may_end_in_any_kind_of_delimiter(prompt, text):
    result = extracted(text, Contract(pick="first"), prompt)
    assert (result.answer, result.status) == ("Oslo", "ok")


@both_picks
@pytest.mark.parametrize(
    "quotation",
    ["It reads: May dogs come in? Answer: Only on a lead.", "The notice says Answer: Only on a lead."],
)
def test_a_delimiter_copied_from_a_passage_does_not_count(quotation, pick):
    contract = Contract(["Answer:"], pick=pick)
    assert extracted(f"{quotation}\nAnswer: dusk", contract, QUESTION).answer == "dusk"
    assert extracted(quotation, contract, QUESTION).status == "fallback"


def test_the_models_own_answer_may_repeat_a_passages():
    assert extracted("So dogs may.\nAnswer: Only on a lead.", Contract(), QUESTION).status == "ok"


def test_the_wording_of_worked_examples_is_no_passage():
    prompt = "".join(f"Q: {n}?\nTherefore, the final answer is {a}.\n" for n, a in enumerate(["yes", "no"]))
    assert extracted("Therefore, the final answer is no.", Contract(), prompt + "Q: 2?").status == "ok"


@both_picks
def test_a_recited_passage_is_skipped_even_without_the_prompt(pick):
    assert extracted(f"{PROMPT} dusk", Contract(pick=pick)).answer == "dusk"


@both_picks
@pytest.mark.parametrize(
    "mention",
    [
        "I have to end with 'Answer: X'. The third fits.",
        "Answer: [LETTER]",
        "Answer: <your answer here>",
        "Answer: ...",
        "Answer: $LETTER, as asked.",
        "<answer>answer here</answer>",
        "It goes in <answer> tags.",
        "It goes between <answer> and </answer>.",
    ],
)
def test_a_placeholder_gives_way_to_the_answer(mention, pick):
    assert extracted(f"{mention}\nAnswer: C", Contract(pick=pick)).answer == "C"
    assert extracted(mention, Contract(pick=pick)).status != "ok"


@both_picks
@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (None, "<think>Answer: 3</think>\nAnswer: 4"),
        (None, "Answer: 4\n<thinking>Answer: 3</thinking>"),
        (None, "Answer: 4<think>Answer: 3"),
        ("How many?\n<think>\n", "Answer: 3\n</think>Answer: 4"),
        ("Reason in <think> tags.", "Answer: 4"),
    ],
)
def test_reasoning_is_skipped(prompt, text, pick):
    result = extracted(text, Contract(pick=pick), prompt)
    assert (result.answer, result.status) == ("4", "ok")


def test_reasoning_that_a_chat_template_opened():
    assert extracted("Answer: 3\n</think>\nFour.").answer == "Four."


def test_reasoning_that_never_ends():
    cut = extracted("Answer: 8? Let me count the", prompt="How many?<think>", finish_reason="length")
    assert (cut.status, cut.method) == ("no_answer", "unfinished_reasoning")
    unclosed = extracted("<think>Hm. <answer>8</answer>")
    assert (unclosed.answer, unclosed.status) == ("8", "fallback")


@both_picks
@pytest.mark.parametrize(
    "text",
    [
        "<pad> Answer: Quito</s><pad><pad>",
        "</s><s>Answer:<pad> Qui<pad>to<pad>",
        "Answer: Quito<|endoftext|>Answer: Lima",
        "Answer: Quito<|im_end|>\n<|im_start|>user\nAnswer: Lima",
        "Answer: Quito\n\nQuestion: And Peru?\nAnswer: Lima",
        "Answer: Quito\n**Question 2:** And Peru?\nAnswer: Lima",
        "Answer: Quito Question: And Peru? Answer: Lima",
        "The answer is Quito\n\nProblem:\nAnd Peru?\nThe answer is Lima",
    ],
)
def test_special_tokens_and_next_questions_are_left_out(text, pick):
    result = extracted(text, Contract(pick=pick), finish_reason="stop")
    assert (result.answer, result.status) == ("Quito", "ok")


def test_the_prompts_own_labels_show_a_run_on():
    prompt = "Story: The mill burnt in 1840.\nQuery: When?\nAnswer:"
    for label in ("Story", "Query"):
        assert extracted(f" 1840\n{label}: A ship.\nAnswer: red", Contract(), prompt).answer == "1840"


def test_the_next_questions_answer_never_stands_in_for_a_missing_one():
    assert extracted("\nQuestion: Other?\nAnswer: red", Contract(), PROMPT).status == "no_answer"


def test_run_on_labels_can_be_turned_off():
    assert extracted("Answer: a\nQuestion: b", Contract(run_on=[])).answer == "a\nQuestion: b"
