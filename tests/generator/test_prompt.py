import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.bundle.contract import parse_contract
from rag_generator.errors import BadInputError
from rag_generator.reading.prompt import PromptBuilder
from tests.support.scripted import END, flan_tokenizer

QUESTION = "Who repaired the Zanzibar lighthouse?"
FACT = "The Zanzibar lighthouse was repaired by Amina Said."
FILLER = [
    f"Barley field number {number} lay fallow that year, and the miller sold his mule."
    for number in range(900)
]


def build(question, context, contract=""):
    return PromptBuilder(flan_tokenizer(), parse_contract(contract)).build(question, context)


def test_passages_that_fit_keep_their_order_and_index():
    prompt = build(QUESTION, [FILLER[0], "", f"  {FACT}\n"])
    assert prompt.text == f"Context: {FILLER[0]}\n\n{FACT}\n\nQuestion: {QUESTION}\n\nAnswer:"
    assert [(excerpt.passage, excerpt.start) for excerpt in prompt.excerpts[:2]] == [(0, 0), (2, 2)]
    assert not prompt.truncated


def test_braces_in_a_users_text_are_not_filled():
    assert build("{context}?", ["{question} {0}"]).text.startswith(
        "Context: {question} {0}\n\nQuestion: {context}?"
    )


@pytest.mark.parametrize("special", ["</s>", "<pad>", "<extra_id_0>", "＜/s＞"])
def test_special_tokens_in_a_users_text_are_text(special):
    ids = build(f"a {special} b{special}", [special]).ids.tolist()
    assert ids.index(END) == len(ids) - 1
    assert min(ids) > 0
    assert max(ids) < 32000


@pytest.mark.parametrize("place", [0, 450, 900])
@pytest.mark.parametrize("as_one", [False, True])
def test_the_relevant_part_is_read_wherever_it_stands(place, as_one):
    passages = [*FILLER[:place], FACT, *FILLER[place:]]
    prompt = build(QUESTION, [" ".join(passages)] if as_one else passages)
    assert FACT in prompt.text
    assert prompt.text.endswith(f"{QUESTION}\n\nAnswer:")
    assert prompt.truncated


def test_a_passage_on_what_the_best_one_names_is_read_too():
    second_hop = "Amina Said (born 1950) is an engineer from Mombasa."
    prompt = build(
        "In which city was the repairer of the Zanzibar lighthouse raised?", [*FILLER, second_hop, FACT]
    )
    assert [excerpt.text for excerpt in prompt.excerpts[:-1]] == [FACT, second_hop]


@pytest.mark.parametrize(
    "fact",
    [
        "The ﬂagstaﬀ was raised by Amina.",
        "The flag\xadstaff was raised by Amina.",
        "The flag-\nstaff was raised by Amina.",
        "The fla\xad\r\n  gstaff was raised by Amina.",
    ],
)
def test_a_word_as_a_pdf_gives_it_is_found_and_mended(fact):
    prompt = build("Whose flagstaff?", [*FILLER[:200], fact, *FILLER[200:400]])
    assert prompt.excerpts[0].text == fact
    assert "The flagstaff was raised" in prompt.text


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("others", [0, 300])
def test_overlapping_chunks_are_read_once(order, others):
    sentences = [
        f"The Zanzibar lighthouse was repaired in {year} by a new crew." for year in range(1901, 1908)
    ]
    chunks = [" ".join(sentences[start : start + 3]) for start in (0, 2, 4, 4)]
    prompt = build(QUESTION, [*chunks[::order], *FILLER[:others]])
    assert [prompt.text.count(sentence) for sentence in sentences] == [1] * len(sentences)


def test_a_given_order_fills_the_prompt_from_the_first_passage():
    prompt = build(QUESTION, [*FILLER, FACT], '[reading]\norder = "given"')
    read = [excerpt.passage for excerpt in prompt.excerpts[:-1]]
    assert read == list(range(len(read))) and 15 < len(read) < 30 and prompt.truncated


@pytest.mark.parametrize(
    ("asked", "read"), [("who built it", "Who built it?"), ("Name it.", "Name it."), ("Why?", "Why?")]
)
def test_a_search_query_can_be_tidied(asked, read):
    assert f"Question: {read}\n" in build(asked, [FACT], "[prompt]\ntidy_question = true").text


def test_a_prompt_is_cut_only_past_the_limit():
    size = len(build(QUESTION, FILLER[:4]).ids)
    assert not build(QUESTION, FILLER[:4], f"[limits]\nmax_input_tokens = {size}").truncated
    assert build(QUESTION, FILLER[:4], f"[limits]\nmax_input_tokens = {size - 1}").truncated


@pytest.mark.parametrize("context", [None, [FACT]])
@pytest.mark.parametrize("words", [600, 100_000])
def test_a_question_that_does_not_fit_is_refused(context, words):
    with pytest.raises(BadInputError, match=r"text_input .* \(limits.max_input_tokens is 512\)"):
        build("why " * words, context)


@pytest.mark.parametrize(
    ("question", "context", "refusal"),
    [
        (QUESTION, [], "empty_context"),
        (QUESTION, ["", " \n"], "empty_context"),
        (QUESTION, ["\u200b\ufeff"], "empty_context"),
        ("灯塔是谁修好的？", [FACT], "unreadable_input"),
        ("😀😀😀", [FACT], "unreadable_input"),
        (QUESTION, ["桑给巴尔的灯塔于1900年由 Amina 修好。"], "unreadable_input"),
        (QUESTION, ["Маяк был починен в прошлом году большой бригадой рабочих."], "unreadable_input"),
        ("Where is Łódź?", ["Łódź (罗兹) is a city in the middle of Poland."], None),
        ("¿Quién reparó el faro?", ["El faro fue reparado por Amina el año pasado."], None),
    ],
)
def test_the_model_is_asked_only_what_it_can_read(question, context, refusal):
    assert build(question, context).refusal == refusal


def test_an_unreadable_passage_among_others_is_left_out_and_reported():
    prompt = build(QUESTION, ["桑给巴尔的灯塔很高。", FACT])
    assert (prompt.excerpts[0].passage, prompt.truncated, prompt.refusal) == (1, True, None)


PIECES = st.sampled_from(
    [FACT, FILLER[0], " ", "\n\n", "x" * 300, "9," * 90, "é", "中", "\0", " " * 900, "ﷺ" * 9]
)


@settings(max_examples=60)
@given(st.lists(st.lists(PIECES, max_size=12).map("".join), max_size=5), st.integers(40, 200))
def test_any_passages_fit_and_keep_their_positions(context, limit):
    tight = '[prompt]\ntemplate = "{question}:{context}."\npassage_separator = "|"\n'
    prompt = build(QUESTION, context, f"{tight}[limits]\nmax_input_tokens = {limit}")
    assert len(prompt.ids) <= limit
    for excerpt in prompt.excerpts[:-1]:
        assert context[excerpt.passage][excerpt.start :].startswith(excerpt.text)
        assert excerpt.text in prompt.text
    if not prompt.truncated and "\0" not in "".join(context):
        assert "".join("".join(e.text for e in prompt.excerpts[:-1]).split()) == "".join(
            "".join(context).split()
        )
