"""Helpers for the extractor's tests."""

import functools
import json
from pathlib import Path

from extractor import StreamExtractor, extract


def streamed(chunks, contract=None, prompt=None, finish_reason="stop", **options):
    """The pieces that a stream hands out, the last from `finish`, and its result."""
    stream = StreamExtractor(contract, prompt, **options)
    pieces = [stream.feed(chunk) for chunk in chunks]
    last, result = stream.finish(finish_reason)
    return [*pieces, last], result


def extracted(text, contract=None, prompt=None, finish_reason="stop"):
    """`extract`'s result, once a stream of single characters has been seen to agree with it."""
    whole = extract(text, contract, prompt, finish_reason)
    pieces, result = streamed(text, contract, prompt, finish_reason)
    assert (result, "".join(pieces)) == (whole, whole.answer or "")
    return whole


def hub_file(model, name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


@functools.cache
def hugging_face_tokenizer(model):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(hub_file(model, "tokenizer.json")))


@functools.cache
def gpt2_ranks():
    """GPT-2's vocabulary as tiktoken wants it: each token's bytes, and its id."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
    byte_of = {chr(byte): byte for byte in printable}
    byte_of |= {chr(256 + n): byte for n, byte in enumerate(b for b in range(256) if b not in printable)}
    vocabulary = json.loads(hub_file("openai-community/gpt2", "vocab.json").read_bytes())
    del vocabulary["<|endoftext|>"]
    return {bytes(byte_of[character] for character in name): token for name, token in vocabulary.items()}


@functools.cache
def gpt2_encoding():
    import tiktoken
    from tiktoken_ext.openai_public import r50k_pat_str

    return tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=gpt2_ranks(), special_tokens={"<|endoftext|>": 50256}
    )
