"""Reasoning is never the answer, in any format, and current tokenizers' special tokens."""

import pytest
from tokenizers import Tokenizer, models

from extractor import Contract, RAGExtractorError, extract
from tests.support.extraction import extracted

FORMATS = [
    ("<think>", "</think>", ""),
    ("<seed:think>", "</seed:think>", "<seed:eos>"),
    ("<think:open>", "</think:open>", ""),
    ("[THINK]", "[/THINK]", "</s>"),
    ("◁think▷", "◁/think▷", "<|im_end|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
    ("analysis", "assistantfinal", ""),
    ("<|channel>thought", "<channel|>", "<turn|>"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>response<|sep|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_TEXT|>", "<|END_TEXT|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>", "<|assistant_end|>"),
    ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>", "<|end_message|>"),
    ("Here is my thought process:", "Here is my response:", ""),
]
DRAFT = "Perhaps the answer is five.\nAnswer: 5\nNo, one sank."
formats = pytest.mark.parametrize(("opener", "closer", "end"), FORMATS)
picks = pytest.mark.parametrize("pick", ["first", "last"])


@formats
@picks
def test_the_reply_is_read_and_the_draft_is_not(opener, closer, end, pick):
    text = f"{opener}{DRAFT}{closer}Answer: four{end}"
    result = extracted(text, Contract(pick=pick))
    assert (result.answer, result.status) == ("four", "ok")
    assert text[slice(*result.reasoning_span)] == DRAFT

    bare = f"{opener}{DRAFT}{closer}Four boats{end}"
    result = extracted(bare, Contract(pick=pick))
    assert (result.answer, result.status) == ("Four boats", "fallback")
    assert extracted(bare, Contract(pick=pick, require_delimiter=False)).answer == "Four boats"

    cut = extracted(f"{opener}{DRAFT}", Contract(pick=pick), finish_reason="length")
    assert (cut.answer, cut.method) == (None, "unfinished_reasoning")


@pytest.mark.parametrize(("opener", "closer", "end"), FORMATS[:-1])
def test_reasoning_that_a_chat_template_opened(opener, closer, end):
    text = f"{DRAFT}{closer}Four boats{end}"
    result = extracted(text)
    assert (result.answer, result.status, result.reasoning_span) == (
        "Four boats",
        "fallback",
        (0, len(DRAFT)),
    )
    prompt = f"How many?\n{'assistant' * (opener == 'analysis')}{opener}"
    assert extracted(text, Contract(pick="first"), prompt) == result


def test_only_its_own_closer_ends_reasoning():
    assert extracted("<think>[/THINK] Answer: 5</think>Four").status == "fallback"


@pytest.mark.parametrize("text", ["analysis of variance", "analysis", "an assistant finally came"])
def test_ordinary_words_open_nothing(text):
    result = extracted(text, Contract(require_delimiter=False, pick="first"))
    assert (result.answer, result.reasoning_span) == (text, None)


def test_a_contract_adds_formats_and_keeps_the_built_in_ones():
    contract = Contract(reasoning=["<plan>...</plan>"])
    assert extracted("<plan>Answer: 5</plan>Four").status == "ok"
    for text in ("<plan>Answer: 5</plan>Four", "[THINK]Answer: 5[/THINK]Four"):
        assert (extracted(text, contract).answer, extracted(text, contract).status) == ("Four", "fallback")
    with pytest.raises(RAGExtractorError, match="an opener and a different closer"):
        Contract(reasoning=["<plan>"])


@pytest.mark.parametrize("token", ["<turn|>", "[EOT]", "<eop>", "[e~[", "[|endofturn|]", "<|end_of_box|>"])
def test_an_end_of_turn_ends_the_answer(token):
    assert extracted(f"Answer: June{token}user\nAnswer: May").answer == "June"


@picks
def test_box_tokens_are_a_pair(pick):
    box = "<|begin_of_box|>Gouda<|end_of_box|>"
    for text in (box, f"It is {box}, I think.", f"Answer: {box}"):
        assert (extracted(text, Contract(pick=pick)).answer, extracted(text).status) == ("Gouda", "ok")
    assert extracted(f"Answer: {box}", Contract(["Answer:"], pick=pick)).answer == "Gouda"


def test_a_tokenizer_names_its_own_special_tokens():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, unk_token="a"))
    tokenizer.add_special_tokens(["§over§", "<SPECIAL_12>", "<answer>", "</answer>", "<no_answer>"])
    assert extract("Answer: June§over§ more").answer == "June§over§ more"
    for text in ("Answer: June§over§ more", "§over§Answer: June<SPECIAL_12>", "<answer>June</answer>"):
        assert extract(text, tokenizer=tokenizer).answer == "June"
    contract = Contract(abstentions=["<no_answer>"])
    assert extract("Answer: <no_answer>", contract, tokenizer=tokenizer).method == "abstention"
