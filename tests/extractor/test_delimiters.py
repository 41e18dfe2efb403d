"""Each kind of delimiter, in each form that models write it. `extracted` also streams every text."""

import pytest

from extractor import Contract
from tests.support.extraction import extracted

both_picks = pytest.mark.parametrize("pick", ["first", "last"])


@both_picks
@pytest.mark.parametrize(
    "text",
    [
        "Answer: Lima",
        "Let me see.\n\nAnswer:\n\n  Lima  \n",
        "Ans\nwer:\nLima",
        "A n s w e r : Lima",
        "Ans\u200bwer\u00a0:\u3000Lima\u200b",
        "ANSWER:Lima",
        "ＡＮＳＷＥＲ：Lima",
        "so it isAnswer: Lima",
        "**Answer:** Lima",
        "**Answer:**Lima",
        "**Answer**: **Lima**",
        "Answer: **Lima**.",
        "**Final Answer: Lima**",
        "__Answer:__ Lima",
        "*Answer*: `Lima`",
        "### Answer\nLima",
        "**Answer**\r\nLima",
        "> Answer: Lima",
        "```\nAnswer: Lima\n```",
        "Answer:\n\nAnswer: Lima",
        "Answer: The final answer: Lima.",
    ],
)
def test_a_label_is_found_in_any_form(text, pick):
    result = extracted(text, Contract(["Answer:"], pick=pick))
    assert (result.answer, result.status, result.method) == ("Lima", "ok", "delimiter")
    assert text[slice(*result.span)] == "Lima"


@both_picks
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Answer: It is Lima.", "It is Lima."),
        ("Answer:\n1. Soak\n2. Drain\n\n3. Fry", "1. Soak\n2. Drain\n\n3. Fry"),
        ("Answer: ```py\nx = 1\n```", "```py\nx = 1\n```"),
        ("Both swim. So the answer is otter.", "otter"),
        ("We see that the answer is 3.14. It is close.", "3.14"),
        ("The answer is John F. Kennedy. He won.", "John F. Kennedy"),
        ("The answer is B. The others fail.", "B"),
        ("The answer is the U.S.", "the U.S."),
        ("The answer is St. Kitts, because it is small.", "St. Kitts"),
        ('The answer is "Dune".', "Dune"),
        ("**The answer is 5.** Check it.", "5"),
        ("The answer is that her age is 31.", "31"),
        ("The answer is n = -2.", "-2"),
        ("The answer is y = 2x + 1.", "y = 2x + 1"),
        ("The answer is:\n- salt\n- oil\n\nEnjoy!", "- salt\n- oil"),
        ("Cats purr. The answer: yes.", "yes"),
        ("Final Answer: The answer is J.", "J"),
        ("The answer is $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}"),
        ("\\boxed{\\text{Lima}}", "Lima"),
        ("\\boxed{\\left\\{1\\right.}", "\\left\\{1\\right."),
        ("<answer>\na\nb\n</answer> bye", "a\nb"),
        ("< ANSWER >x</ Answer >", "x"),
        ("Action: Finish[a [b] c] more", "a [b] c"),
        ("2 + 2\n#### 1,204", "1,204"),
        ('```json\n{"why": "so", "answer": "Cape Town"\n}\n```', "Cape Town"),
        ('{"answer": "a \\"b\\"\\n\\u00e9 \\ud83d\\ude00 \\q"}', 'a "b"\né 😀 \\q'),
        ('{"answer": "**kwargs**"}', "**kwargs**"),
        ('{"Answer" : -4.5, "x": 1}', "-4.5"),
        ('{"final_answer": ["a]", {"b": 1}], "x": 1}', '["a]", {"b": 1}]'),
        ("{'answer': 'it\\'s'}", "it's"),
    ],
)
def test_the_default_contract_knows_the_common_forms(text, answer, pick):
    result = extracted(text, Contract(pick=pick))
    assert (result.answer, result.status) == (answer, "ok")


@pytest.mark.parametrize(
    ("delimiter", "text", "answer"),
    [
        ("[[ ## reply ## ]]", "It is far.[[ ## reply ## ]]Perth", "Perth"),
        ("[OUT]...[/OUT]", "[out]Perth[/out] bye", "Perth"),
        ("<r>", "<r>Perth", "Perth"),
        ("<|reply|>", "hm<|reply|>Perth<|end|>", "Perth"),
        ("say(", "say(f(x)) then", "f(x)"),
        ('{"city": "', '{"city":"Perth"}', "Perth"),
        ("####", "sum\n#### twelve", "twelve"),
        ("A:", "In the USA: no.\nA: 7", "7"),
        ("RESULT", "Results vary. Result: 7", "7"),
        ("**Result:**", "Result: 7", "7"),
        ("Question:", "A text.\nQuestion: Why?", "Why?"),
        ("答案:", "所以答案：巴黎", "巴黎"),
        ("Réponse :", "RE\u0301PONSE: oui", "oui"),
        ("Ответ:", "ОТВЕТ: да", "да"),
        ("a.b*c?", "a.b*c? 7", "7"),
    ],
)
def test_a_delimiter_of_ones_own(delimiter, text, answer):
    result = extracted(text, Contract([delimiter], pick="first"))
    assert (result.answer, result.status) == (answer, "ok")


@pytest.mark.parametrize(
    "text", ["#### Step 1\nAdd.", "The answer isn't here", "The answer is based on the text", "nonanswer: x"]
)
def test_lookalikes_are_no_delimiters(text):
    assert extracted(text).status == "fallback"


def test_pick_chooses_between_an_answer_and_its_correction():
    text = "Answer: 3\nFinal Answer: 4"
    assert [extracted(text, Contract(pick=pick)).answer for pick in ("first", "last")] == ["3", "4"]


@pytest.mark.parametrize(
    "text",
    [
        "<answer>4</answer> So the answer is clear.",
        "Answer: 4\n\nExplanation: the answer is clear.",
        "The answer is 4. This answer is short.",
        "The answer is 4. I checked, and the answer is correct.",
        "Answer: 4\nAnswer:",
    ],
)
def test_talk_after_an_answer_is_no_correction(text):
    assert extracted(text).answer == "4"
