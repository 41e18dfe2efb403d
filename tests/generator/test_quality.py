"""flan-t5-small on real questions: small fixed subsets here, and the whole files under acceptance."""

import collections
import random

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

from rag_evaluation.scoring import token_f1
from rag_generator.bundle.contract import parse_contract, preset_text
from rag_generator.request import Request
from tests.support.needs import data_rows
from tests.support.traffic import in_process

ABSTAINING = """[prompt]
template = "{context}\\n\\n{question} (If the question is unanswerable, say \\"unanswerable\\")"
"""
whole_file = pytest.mark.acceptance


def answered(repository, rows, contract=""):
    with in_process(repository, contract=parse_contract(contract)) as pipeline:
        return list(pipeline.answer(Request(row["question"], tuple(row["context"])) for row in rows))


def f1(answers, rows):
    return 100 * np.mean(
        [token_f1(a.text_output, row["answers"]) for a, row in zip(answers, rows, strict=True)]
    )


def share(answers, status):
    return sum(answer.status == status for answer in answers) / len(answers)


def among_others(rows, pool):
    choice = random.Random(0)
    for row in rows:
        context = [other for other in choice.sample(pool, 10) if other not in row["context"]][:9] + row[
            "context"
        ]
        yield row | {"context": choice.sample(context, len(context))}


@pytest.mark.parametrize(("count", "allowed"), [(40, 5), pytest.param(1000, 3, marks=whole_file)])
def test_a_passage_is_found_and_cited_among_nine_others(repository, count, allowed):
    every_row = data_rows("squad.jsonl")
    rows = every_row[:count]
    crowded = list(among_others(rows, sorted({row["context"][0] for row in every_row})))
    alone, among = answered(repository, rows), answered(repository, crowded)
    cited = np.mean([answer.source[0] >= 0 for answer in alone])
    print(f"\nF1 alone {f1(alone, rows):.1f}, among nine others {f1(among, rows):.1f}; {cited:.1%} cited")
    assert f1(among, rows) >= f1(alone, rows) - allowed
    assert cited >= 0.85
    for answer, row in zip(alone + among, rows + crowded, strict=True):
        index, start, end = answer.source
        assert index < 0 or row["context"][index][start:end] == answer.text_output


@whole_file
def test_two_hop_questions(repository):
    rows = data_rows("hotpotqa.jsonl")
    score = f1(answered(repository, rows), rows)
    print(f"\nHotpotQA F1 {score:.1f}")
    assert score >= 40


def test_chinese_is_never_ok(repository):
    rows = [row for row in data_rows("xquad-de-es-zh.jsonl") if row["id"].startswith("zh")]
    assert collections.Counter(a.method for a in answered(repository, rows)) == {"unreadable_input": 40}


@whole_file
def test_german_and_spanish_are_read(repository):
    rows = [row for row in data_rows("xquad-de-es-zh.jsonl") if not row["id"].startswith("zh")]
    answers = answered(repository, rows)
    print(f"\nGerman and Spanish: F1 {f1(answers, rows):.1f}, {share(answers, 'ok'):.0%} ok")
    assert all(answer.method != "unreadable_input" for answer in answers)


@whole_file
def test_a_contract_can_make_the_model_abstain(repository):
    unanswerable, answerable = data_rows("squad-unanswerable.jsonl"), data_rows("squad.jsonl", 200)
    declined = {}
    for name, contract in {
        "direct": "",
        "asked": ABSTAINING,
        "least": "[acceptance]\nmin_score = -0.3",
    }.items():
        declined[name] = round(share(answered(repository, unanswerable, contract), "no_answer") * 200)
        answers = answered(repository, answerable, contract)
        print(
            f"\n{name}: no_answer for {declined[name]} of 200 unanswerable and "
            f"{share(answers, 'no_answer') * 200:.0f} of 200 answerable; F1 {f1(answers, answerable):.1f}"
        )
    assert min(declined["asked"], declined["least"]) > declined["direct"]


@whole_file
def test_the_retry_helps_the_reasoned_preset(repository):
    rows, preset = data_rows("squad.jsonl", 300), preset_text("reasoned")
    without = answered(repository, rows, preset.replace("beam_width = 4", "beam_width = 1"))
    retried = answered(repository, rows, preset)
    for name, answers in (("without", without), ("with", retried)):
        print(f"\nreasoned, {name} the retry: {share(answers, 'ok'):.1%} ok, F1 {f1(answers, rows):.1f}")
    assert share(retried, "ok") > share(without, "ok")
    assert all(b == a or b.method.startswith("beam_fallback:") for a, b in zip(without, retried, strict=True))


@pytest.mark.parametrize("count", [3, pytest.param(200, marks=whole_file)])
def test_beam_search_finds_transformers_best_sequence(fp32_repository, count):
    reference = T5ForConditionalGeneration.from_pretrained("google/flan-t5-small")
    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-small")
    requests = [
        Request(r["question"], tuple(r["context"]), beam_width=4) for r in data_rows("squad.jsonl", count)
    ]
    with in_process(fp32_repository) as pipeline:
        jobs = list(pipeline.run(requests))
    same = 0
    for job in jobs:
        ids = tokenizer(job.generation.prompt).input_ids
        assert ids == job.attempt.input_ids.tolist()
        best = reference.generate(torch.tensor([ids]), num_beams=4, max_new_tokens=64)[0, 1:].tolist()
        same += best == list(job.attempt.hypotheses[0].token_ids)
    print(f"\nFour beams: Transformers' best sequence on {same} of {count}")
    assert same >= 0.99 * count
