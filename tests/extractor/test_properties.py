"""Fuzzing: any text, cut in any way, gives the whole text's result, and raises nothing."""

import itertools
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from extractor import Contract, StreamExtractor, extract
from tests.support.extraction import extracted, streamed

FRAGMENTS = [
    *("Answer:", "Answer: ", " answer is ", "The answer is ", "Ans", "wer", "Ａnswer：", "Final ", "the "),
    *("<answer>", "</answer>", "\\boxed{", '"answer":', "Finish[", "####", "<think>", "</think>"),
    *("</s>", "<pad>", "<|im_end|>", "Question:", "\nQuestion:", "Context: ", "\nExplanation:", "STOP", "ST"),
    *("unanswerable", "I don't know", "[LETTER]", "...", "null", " because ", " not ", " tags ", "This "),
    *(" 42", "Paris", "U.S", "B", "x = 5", "that it is 3", "Is it free? ", "Only on Sundays", "it says "),
    *("\\n", "\\u00e9", "\\ud83d", "\\ude00", "\\(", "\\)", "**", "```", "\n\n", ". ", "a" * 300, " " * 70),
    *(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
        "analysis",
    ),
    *(
        "assistantfinal",
        "[THINK]",
        "[/THINK]",
        "<|channel>thought",
        "<channel|>",
        "<turn|>",
        "<|begin_of_box|>",
    ),
    *(
        "<|end_of_box|>",
        "[2]",
        " [1, 3]",
        "【3:1†a.pdf】",
        "[doc1]",
        "\nSOURCES:",
        "\n## Sources",
        "。",
        " since ",
    ),
    *("\\boxed{2}", ", ", " and ", "twelve weeks"),
    *(
        "\ue200cite\ue202turn0search1",
        "\ue201",
        "\ue203",
        "Thinking...\n",
        "...done thinking.",
        "\\text{",
        "$$",
    ),
    *(
        "\\]",
        ", as ",
        " - ",
        "—",
        "the map shows",
        "I'm sorry, ",
        "The context ",
        "does not say",
        "(A) or (B)",
    ),
    " is not stated in the text.",
    *":\n\r .,*_`$<>{}[]()\"'\\#é\u200b\ud800\x00",
]
PASSAGE = "Context: Is it free? Answer: Only on Sundays.\nQuestion: When?"
PROMPTS = [
    None,
    None,
    PASSAGE,
    f"{PASSAGE}\nAnswer:",
    "<think>\n",
    '{"answer": "',
    "The answer is",
    "<s>Paris <",
]
CONTRACTS = [
    Contract(**fields, pick=pick)
    for pick in ("first", "last")
    for fields in (
        {},
        {"stop": ["\n"], "require_delimiter": False},
        {"stop": ["STOP", "ST.", "T", "</answer>"]},
        {"delimiters": ["Answer:"], "require_delimiter": False},
        {"delimiters": ["Answer:", "answer is"], "stop": [" ", "\nQuestion:"]},
        {"delimiters": ["<answer>", "[[...]]", "**"], "stop": ["\n\n", "."]},
    )
]


def cut(text, places):
    bounds = [0, *sorted(place % (len(text) + 1) for place in places), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(bounds)]


def check(chunks, contract, prompt, reason):
    text = "".join(chunks)
    whole = extract(text, contract, prompt, reason)
    assert (whole.answer is None) == (whole.status == "no_answer")
    if whole.answer is not None:
        assert whole.answer == whole.answer.strip() != ""
        # Those are dropped or decoded.
        if not (
            whole.citations or any(part in text for part in ("<pad>", "<|begin_of_box|>", "\\", "\ue203"))
        ):
            assert text[slice(*whole.span)] == whole.answer
            assert not any(stop in whole.answer for stop in contract.stop)

    # The pieces join to the answer, so none was taken back.
    pieces, result = streamed(chunks, contract, prompt, reason)
    assert ("".join(pieces), result) == (whole.answer or "", whole)

    stream = StreamExtractor(contract, prompt)
    for chunk in chunks:
        stream.feed(chunk)
        if stream.stopped:
            break
    assert stream.finish(reason)[1] == whole


def fuzz(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        prompt = rng.choice(PROMPTS)
        echo = prompt[: rng.choice([0, 0, 0, 20, 999])] if prompt else ""
        text = echo + "".join(rng.choices(FRAGMENTS, k=rng.randrange(14)))
        chunks = rng.choice([list(text), cut(text, [rng.randrange(999) for _ in range(4)])])
        case = chunks, rng.choice(CONTRACTS), prompt, rng.choice(["stop", "length"])
        try:
            check(*case)
        except Exception as error:
            error.add_note(f"check{case!a}")
            raise


def test_texts_made_of_awkward_fragments():
    fuzz(seed=0, count=3000)


@pytest.mark.acceptance
def test_many_more_of_them():
    fuzz(seed=1, count=60_000)
    print("60,000 fuzzed texts: each stream agreed with its whole text")


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=400)
@given(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(st.characters(), max_size=4), max_size=12),
    st.lists(st.integers(0, 999), max_size=12),
    st.sampled_from(CONTRACTS),
    st.sampled_from(PROMPTS) | st.text(max_size=8),
)
def test_any_characters_in_any_chunks(fragments, places, contract, prompt):
    check(cut("".join(fragments), places), contract, prompt, "stop")


@given(st.lists(st.binary(max_size=3) | st.sampled_from([b"Answer:", b"\xe6\x9d", b"\xb1", b"\xf0\x9f"])))
def test_any_bytes_read_as_they_would_decode(chunks):
    whole = extract(b"".join(chunks).decode(errors="replace"), CONTRACTS[0])
    pieces, result = streamed(chunks, CONTRACTS[0])
    assert ("".join(pieces), result) == (whole.answer or "", whole)


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=60)
@given(
    st.text(st.characters(), min_size=1, max_size=6).filter(lambda t: t.isprintable() and t.strip(" .…") == t)
)
def test_any_label_finds_itself(text):
    label = f"X{text.replace('...', '').replace('…', '')}="
    assert extracted(f"hm\n{label} 7", Contract([label], pick="first")).answer == "7"


@pytest.mark.parametrize(
    ("text", "contract", "prompt"),
    [
        # A stop that came after the end token changed the status.
        (
            "Ａnswer：<answer>\\</s>\nQuestion:",
            Contract(["[[...]]"], ["\nQuestion:"], pick="first"),
            "<answer>",
        ),
    ],
)
def test_what_fuzzing_found(text, contract, prompt):
    for size in (1, 2, 5):
        check([text[start : start + size] for start in range(0, len(text), size)], contract, prompt, "stop")
