"""flan-t5-small in FP32 against Transformers, and in INT8 against FP32."""

import numpy as np
import pytest
import torch
from transformers import T5ForConditionalGeneration

from rag_evaluation.scoring import token_f1
from rag_generator.answering.answer import answer_of
from rag_generator.request import Request
from tests.support.needs import data_rows
from tests.support.traffic import in_process, own_questions

LOGIT_TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def reference():
    return T5ForConditionalGeneration.from_pretrained("google/flan-t5-small")


def answered(repository, rows, **options):
    """(prompt ids, the greedy hypothesis, the answer) for each row."""
    contexts = [
        (row["context"],) if isinstance(row["context"], str) else tuple(row["context"]) for row in rows
    ]
    requests = [
        Request(row["question"], context, **options) for row, context in zip(rows, contexts, strict=True)
    ]
    with in_process(repository) as pipeline:
        return [
            (job.attempt.input_ids, job.attempt.hypotheses[-1], answer_of(job.generation))
            for job in pipeline.run(requests)
        ]


@torch.no_grad()
def reference_logits(reference, prompt, token_ids):
    """Greedy search writes `token_ids` exactly if each is the best after those before it: one pass tells."""
    written = torch.tensor([[0, *token_ids[:-1]]])
    return reference(torch.tensor(prompt[None]).long(), decoder_input_ids=written).logits[0].numpy()


def compare(rows, int8, fp32):
    """The F1 of each precision, and the share of equal answers."""
    texts = [[answer.text_output for _, _, answer in results] for results in (int8, fp32)]
    scores = [
        100 * np.mean(list(map(token_f1, answers, (row["answers"] for row in rows)))) for answers in texts
    ]
    return *scores, np.mean([ours == theirs for ours, theirs in zip(*texts, strict=True)])


def test_fp32_logits_match_transformers(fp32_repository, reference):
    for prompt, hypothesis, _ in answered(fp32_repository, own_questions()[:8], return_logits=True):
        expected = reference_logits(reference, prompt, hypothesis.token_ids)
        np.testing.assert_allclose(np.stack(hypothesis.logits), expected, atol=LOGIT_TOLERANCE, rtol=0)
        assert tuple(expected.argmax(axis=1)) == hypothesis.token_ids


@pytest.mark.acceptance
def test_int8_answers_as_fp32_does(repository, fp32_repository):
    rows = own_questions()[:40]
    int8, fp32, same = compare(rows, answered(repository, rows), answered(fp32_repository, rows))
    assert same >= 0.9
    assert int8 >= fp32 - 5  # two answers of these forty


@pytest.mark.acceptance
@pytest.mark.timeout(1800)
def test_accuracy_on_squad(repository, fp32_repository, reference):
    rows = data_rows("squad.jsonl")
    fp32 = answered(fp32_repository, rows, return_logits=True)
    as_transformers, worst = [], 0
    for prompt, hypothesis, _ in fp32:
        expected = reference_logits(reference, prompt, hypothesis.token_ids)
        as_transformers.append(tuple(expected.argmax(axis=1)) == hypothesis.token_ids)
        worst = max(worst, np.abs(np.stack(hypothesis.logits) - expected).max())
    int8_f1, fp32_f1, same = compare(rows, answered(repository, rows), fp32)
    print(
        f"\n{len(rows)} questions. FP32: Transformers' greedy tokens on {np.mean(as_transformers):.1%}, "
        f"logits within {worst:.1e}, F1 {fp32_f1:.2f}. INT8: F1 {int8_f1:.2f}, FP32's answer on {same:.1%}."
    )
    assert np.mean(as_transformers) >= 0.995
    assert worst <= LOGIT_TOLERANCE
    assert abs(int8_f1 - fp32_f1) <= 1.0
    assert same >= 0.93
