"""Markup, drafts, refusals and reasons are no part of an `ok` answer, whole or streamed."""

import pytest

from extractor import Contract, RAGExtractorError, extract
from tests.support.extraction import extracted

pytestmark = pytest.mark.parametrize("contract", [Contract(), Contract(pick="first")], ids=["last", "first"])
CITE = "\ue200cite\ue202turn0search3\ue202turn1news2\ue201"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f"Answer: Oslo {CITE}", "Oslo"),
        (f"The answer is Oslo.{CITE} It is large.", "Oslo"),
        ("The answer is Oslo\ue200filecite\ue202turn0file1\ue202L3-L9\ue201. It is large.", "Oslo"),
        (f"<answer>Oslo{CITE}</answer>", "Oslo"),
        ('{"answer": "Oslo \\ue200cite\\ue202turn0search3\\ue201"}', "Oslo"),
        ('Answer: \ue200entity\ue202["city","Oslo","capital"]\ue201', "Oslo"),
        ("Answer: \ue203Oslo\ue204\ue202turn0search1", "Oslo"),
        ("Answer: Oslo \ue200cite\ue202turn0", "Oslo"),
        ("The answer is Oslo. \\ue202turn0file0", "Oslo"),
        ("Answer: Oslo \\ue202turn0file0", "Oslo"),
        ("Answer: the \uf8ff key", "the \uf8ff key"),
        ("Thinking...\nAnswer: 18\n...done thinking.\n\nAnswer: 16", "16"),
        ("\x1b[90mThinking...\nAnswer: 18\n...done thinking.\n\x1b[0mAnswer: 16", "16"),
        ("[Start thinking]\nAnswer: 18\n[End thinking]\nAnswer: 16", "16"),
        ("Answer: Thinking... Fast and Slow", "Thinking... Fast and Slow"),
        ("$$\n\\text{ANSWER: } 215\n$$", "215"),
        ("\\[ \\textbf{Answer: 42} \\]", "42"),
        ("\\textbf{Answer:} Paris", "Paris"),
        ("\\(\\text{Answer}:\\ 3.5\\)", "3.5"),
        ("$\\text{The answer is } 12.$", "12"),
        ("\\[\\boxed{\\text{Answer: B}}\\]", "B"),
        ("$\\boxed{\\textbf{Final Answer: } \\frac{1}{2}}$", "\\frac{1}{2}"),
        ("\\[ \\text{Answer: } x^{2} \\text{ cm} \\] Done.", "x^{2} \\text{ cm}"),
        ("Answer: Bergen, as the map shows.", "Bergen"),
        ("Answer: Bergen, as the ferry leaves from there.", "Bergen"),
        ("Answer: Bergen, as stated in the passage.", "Bergen"),
        ("Answer: Bergen - the map shows it.", "Bergen"),
        ("Answer: Bergen—it is the wettest city.", "Bergen"),
        ("Answer: 42, because 6 x 7 is 42.", "42"),
        ("The answer is 12 – two boxes of six make twelve.", "12"),
        ("The answer is x = 1.4, approximately.", "1.4"),
    ],
)
def test_only_the_answer_is_left(contract, text, answer):
    result = extracted(text, contract)
    assert (result.answer, result.status) == (answer, "ok")


@pytest.mark.parametrize(
    "answer",
    [
        "I Don't Know How to Love Him",
        '"I Don\'t Know" by Ozzy Osbourne',
        "I Still Haven't Found What I'm Looking For",
        "Sorry Seems to Be the Hardest Word",
        "The contract does not allow pets.",
        "No, the policy does not cover floods.",
        "Oslo, though the context does not mention the year.",
        "1914 - 1918",
        "Star Wars: Episode IV – A New Hope",
        "Oslo, as well as Bergen",
        "Tom Hanks, as Forrest Gump",
        "It shut because the river flooded.",
        "x - the mean of y",
    ],
)
def test_an_answer_that_only_has_such_words_is_kept(contract, answer):
    result = extracted(f"Answer: {answer}", contract)
    assert (result.answer, result.status) == (answer, "ok")


@pytest.mark.parametrize(
    "reply",
    [
        "I couldn't find anything about parking in the documents provided.",
        "The context does not mention the fee.",
        "I’m sorry, but I don’t know.",
        "I don't know the opening date.",
        "Unfortunately, the provided text doesn't say.",
        "Based on the context, there is no information about parking.",
        "I don't have enough information to answer.",
        "It is unclear from the context.",
        "Unknown based on the context.",
        "The passage gives no date.",
        "Sorry, I can't help with that.",
    ],
)
@pytest.mark.parametrize("form", ["Answer: {}", "<answer>{}</answer>", '{{"answer": "{}"}}'])
def test_a_refusal_in_a_sentence_is_an_abstention(contract, form, reply):
    result = extracted(form.format(reply), contract)
    assert (result.status, result.method) == ("no_answer", "abstention")


@pytest.mark.parametrize("reply", ["The context does not say.", "Fees are not mentioned in the documents."])
def test_a_contract_with_no_abstentions_has_no_refusals(contract, reply):
    result = extracted(f"Answer: {reply}", Contract(abstentions=[], pick=contract.pick))
    assert (result.answer, result.status) == (reply, "ok")


def test_a_refusal_that_shows_late_is_never_ok(contract):
    result = extracted("Answer: Parking fees are not mentioned in the documents.", contract)
    assert (result.status, result.method) == (
        "no_answer" if contract.pick == "last" else "fallback",
        "abstention",
    )


@pytest.mark.parametrize("end", ["", "\n...done thinking.\n\nSixteen eggs are left."])
def test_a_consoles_draft_is_never_ok(contract, end):
    assert (
        extracted(f"Thinking...\nSo the answer is 18. Wait, two broke.{end}", contract).status == "fallback"
    )


def test_a_choice_that_was_not_made_is_not_ok(contract):
    with pytest.raises(RAGExtractorError, match=r"fallback \(undecided\): the model names several"):
        extract("So the answer is (A) or (B).", contract, strict=True)
