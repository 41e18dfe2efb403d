"""Long texts. What a stream searches is bounded here; benchmarks/extraction.py times it."""

import pytest

from benchmarks.extraction import HOSTILE
from extractor import Contract, StreamExtractor, extract


@pytest.mark.parametrize(("start", "unit"), HOSTILE.values(), ids=HOSTILE)
def test_a_stream_searches_a_short_window_however_long_the_text(start, unit):
    prompt = "Question: " + "why " * 400
    stream = StreamExtractor(Contract(stop=["END_OF_TURN"], pick="first"), prompt)
    longest = 0
    for character in prompt + start + unit * (6000 // len(unit)):
        stream.feed(character)
        longest = max(longest, len(stream._parser.buffer._window))
    assert longest < 512


@pytest.mark.acceptance
@pytest.mark.parametrize("unit", ["It was a fine day. ", "Answe", "<think></think>", "\n"])
def test_ten_megabytes(unit):
    text = unit * (10_000_000 // len(unit)) + "\nAnswer: 42"
    assert extract(text).span == (len(text) - 2, len(text))
