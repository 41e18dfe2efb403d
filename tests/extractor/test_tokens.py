"""Token ids, through real tokenizers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from extractor import Contract, RAGExtractorError, extract, unwritable
from tests.support.extraction import gpt2_encoding, gpt2_ranks, hugging_face_tokenizer, streamed

GPT2, T5, BERT = "openai-community/gpt2", "google/flan-t5-small", "google-bert/bert-base-uncased"
TEXT = "Hm…\nAns\nwer: Київ 🙂 東京 STOP more"
CONTRACT = Contract(stop=["STOP"], pick="first")


@pytest.fixture(params=["tiktoken", "tokenizers"], scope="module")
def gpt2(request):
    return gpt2_encoding() if request.param == "tiktoken" else hugging_face_tokenizer(GPT2)


@st.composite
def tokenizations(draw, text):
    """Any of the ways in which GPT-2's vocabulary can spell `text`."""
    data, ranks, tokens = text.encode(), gpt2_ranks(), []
    while data:
        size = draw(st.sampled_from([n for n in range(1, min(12, len(data)) + 1) if data[:n] in ranks]))
        tokens.append(ranks[data[:size]])
        data = data[size:]
    return tokens


@given(data=st.data())
def test_every_tokenization_gives_the_texts_result_and_a_tight_span(gpt2, data):
    tokens = data.draw(tokenizations(TEXT))
    result, plain = extract(tokens, CONTRACT, tokenizer=gpt2), extract(TEXT, CONTRACT)
    assert (result.answer, result.status, result.span) == ("Київ 🙂 東京", "ok", plain.span)

    start, end = result.token_span
    answer, spelt = result.answer.encode(), gpt2_encoding().decode_bytes
    assert answer in spelt(tokens[start:end])
    assert answer not in spelt(tokens[start + 1 : end])
    assert answer not in spelt(tokens[start : end - 1])

    pieces, from_stream = streamed(tokens, CONTRACT, tokenizer=gpt2)
    assert ("".join(pieces), from_stream) == (result.answer, result)


@pytest.mark.parametrize("model", [T5, BERT, GPT2])
def test_ids_read_as_the_tokenizer_decodes_them(model):
    tokenizer = hugging_face_tokenizer(model)
    ids = tokenizer.encode("Rivers meander. So the answer is unquestionably 1,204 km.").ids
    text = tokenizer.decode(ids, skip_special_tokens=False)
    result, plain = extract(np.array(ids), tokenizer=tokenizer), extract(text)
    assert (result.answer, result.status, result.span) == (plain.answer, "ok", plain.span)


def test_a_transformers_tokenizer():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(T5)
    ids = [tokenizer.pad_token_id, *tokenizer("The answer: Lake Como.").input_ids]
    result = extract([[0, 1], ids], tokenizer=tokenizer)
    assert (result.answer, result.candidate) == ("Lake Como", 1)
    assert tokenizer.decode(ids[slice(*result.token_span)]) == "Lake Como"


def test_byte_fallback_as_in_llama():
    names = ["a", "▁Answer", ":", "▁", *(f"<0x{byte:02X}>" for byte in "東".encode())]
    tokenizer = Tokenizer(models.BPE({name: n for n, name in enumerate(names)}, [], byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    result = extract([1, 2, 3, 4, 5, 6], tokenizer=tokenizer)
    assert (result.answer, result.span, result.token_span) == ("東", (8, 9), (3, 6))


@pytest.mark.parametrize("pick", ["first", "last"])
def test_a_stop_token_ends_the_text_but_not_the_echo(gpt2, pick):
    encode = gpt2_encoding().encode
    prompt = encode("Capital; of Cuba?\nAnswer:")
    tokens = prompt + encode(" Havana; or Answer: Lima")
    contract = Contract(stop_token_ids=encode(";"), pick=pick)
    result = extract(tokens, contract, prompt, "length", tokenizer=gpt2)
    assert (result.answer, result.status) == ("Havana", "ok")
    assert streamed(tokens, contract, prompt, "length", tokenizer=gpt2)[1] == result


@pytest.mark.parametrize("token", [-1, 60_000, 2**70])
def test_an_unknown_id_is_named(gpt2, token):
    with pytest.raises(RAGExtractorError, match=f"Token 1 has the id {token}"):
        extract([5, token], tokenizer=gpt2)


def test_what_is_no_tokenizer_is_refused():
    with pytest.raises(RAGExtractorError, match="tokenizer is a str"):
        extract([1], tokenizer="gpt2")


def test_what_a_tokenizer_cannot_write_is_reported(gpt2):
    contract = Contract(
        ["Answer:", "<answer>", "\\boxed{", "Final\nanswer:", "[[...}"], stop=["\n", " ", " END", "{"]
    )
    assert unwritable(contract, hugging_face_tokenizer(T5)) == ("<answer>", "\\boxed{", "[[...}", "\n", "{")
    assert unwritable(contract, gpt2) == ()
    assert unwritable(Contract(["Answer:"], stop=["END"]), hugging_face_tokenizer(BERT)) == ("END",)
