from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rag_generator.bundle.loading import BUNDLE_PATH
from rag_generator.decoding import scheduler
from rag_generator.decoding.guessing import guess
from rag_generator.request import Request
from rag_generator.serving.settings import Settings
from rag_generator.stored_service import StoredService

PASSAGE = (
    "The unleaded fuel depot lies north of the river. The bridge was designed by Dorman Long and Company of "
    "Middlesbrough, and opened on 19 March 1932. The bridge cost ten million pounds."
)
REQUESTS = [
    Request("Who designed the bridge?", [PASSAGE], return_logits=True),
    Request("Who designed the bridge?", [PASSAGE], max_tokens=3),
    Request("Who designed the bridge?", [PASSAGE], stop_words=["and"]),
    Request("What lies north of the river?", [PASSAGE]),
    Request("When did it open?", [PASSAGE], beam_width=3),
    *(Request("What is the text about?", [PASSAGE], temperature=1.0, seed=seed) for seed in range(3)),
]


@pytest.mark.parametrize(
    ("written", "count", "expected"),
    [
        ([], 3, []),
        ([7], 3, []),
        ([5], 0, []),
        ([5], -2, []),
        ([5], 2, [6, 4]),
        ([4, 5], 9, [8, 9]),
        ([7, 5], 1, [6]),
        ([9], 3, []),
        ([9, 5], 1, [6]),
    ],
)
def test_the_guess_follows_the_longest_match(written, count, expected):
    assert guess(np.array([5, 6, 4, 5, 8, 9], np.int32), written, count).tolist() == expected


@pytest.mark.parametrize("which", ["repository", "grounded_repository"])
def test_guessing_saves_steps_and_changes_no_answer_or_stream(which, request, monkeypatch):
    with closing(StoredService(request.getfixturevalue(which) / BUNDLE_PATH, Settings())) as service:
        engine, steps = service.engine, []
        step = engine.step
        monkeypatch.setattr(engine, "step", lambda rows: steps.append(1) or step(rows))

        def observed():
            steps.clear()
            jobs = [service.submit([row]).result()[0] for row in REQUESTS]
            logits = [[row.tobytes() for row in job.attempt.hypotheses[0].logits] for job in jobs]
            *pieces, _ = service.stream(replace(REQUESTS[0], return_logits=False))
            return ([replace(job.generation, seconds=0) for job in jobs], logits, pieces), len(steps)

        guessed, few = observed()
        monkeypatch.setattr(scheduler, "CHEAP_ROWS", 0)
        plain, many = observed()
    assert guessed == plain
    assert few < 0.8 * many
