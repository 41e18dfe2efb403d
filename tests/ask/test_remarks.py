import dataclasses

import pytest

from rag_generator.request import NOT_SCORED, Answer
from rag_pipeline.cli.remarks import remarks

GIVEN = dataclasses.replace(
    Answer("£2", "ok", "whole_text", "£2", "end", -0.1, (0, 11, 13), True, 30, 3, "", ""),
    confidence=0.918,
    answer_type="phrase",
    quote="The fee is £2.",
    document="fees.pdf",
    location="page 3",
    threshold=0.561,
    calibrated=True,
    passage_scores=(7.5,),
)
WITHHELD = {"text_output": "", "status": "no_answer"}
UNPLACED = {"quote": "", "document": "", "location": "", "input_truncated": False}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ["> The fee is £2.", "Quoted from fees.pdf, page 3. Confidence 0.91."]),
        ({"passage_scores": (NOT_SCORED,)}, ["> The fee", "Quoted from", "part of it was left out"]),
        ({"answer_type": "passage"}, ["Quoted from fees.pdf, page 3. Confidence 0.91."]),
        (
            {"status": "fallback", "method": "unsupported"},
            ["This is a guess: the passages do not hold it", "> The fee", "The likeliest place is fees.pdf"],
        ),
        (
            {**WITHHELD, "method": "low_confidence", "confidence": 0.5609},
            ["0.56 is under the threshold of 0.57", "The likeliest place is fees.pdf, page 3:", "> The fee"],
        ),
        ({**WITHHELD, **UNPLACED, "method": "nothing_retrieved"}, ["no document shares a word"]),
        ({**UNPLACED, "calibrated": False}, ["not a quotation", "The confidence was not fitted"]),
    ],
)
def test_what_is_said_of_an_answer(fields, expected):
    said = list(remarks(dataclasses.replace(GIVEN, **fields), had_passages=True))
    assert len(said) == len(expected) and all(map(str.__contains__, said, expected)), said


@pytest.mark.parametrize("fields", [{}, {**WITHHELD, "method": "no_passages"}])
def test_it_is_said_once_that_no_passages_were_sent(fields):
    (said,) = remarks(dataclasses.replace(GIVEN, **UNPLACED, **fields), had_passages=False)
    assert "no passages were sent" in said.lower()
