"""An engine that writes what a test tells it to, for the logic around the model. The tokenizer is real."""

import functools
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from rag_generator.bundle.contract import parse_contract
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import Decoded, ModelShape, RerankerShape
from rag_generator.reading.work import finished
from rag_generator.service import Service

END = 1


@functools.cache
def flan_tokenizer():
    path = Path(hf_hub_download("google/flan-t5-small", "tokenizer.json"))
    return Tokenizer(path.read_text(encoding="utf-8"), END)


@functools.cache
def minilm_tokenizer():
    path = Path(hf_hub_download("cross-encoder/ms-marco-MiniLM-L6-v2", "tokenizer.json"))
    return PairTokenizer(path.read_text(encoding="utf-8"), RerankerShape(30522, 384, 12, 32, 6, 512))


class ScriptedReranker:
    """A passage gets the best score of the words that it holds, and -10 with none."""

    def __init__(self, scores):
        self.scores = {minilm_tokenizer().encode(word)[0]: score for word, score in scores.items()}
        self.calls = []  # the tokens of each

    def score(self, pairs):
        self.calls.append([len(pair.token_ids) for pair in pairs])
        passages = (pair.token_ids[pair.question_length :].tolist() for pair in pairs)
        return [max(self.scores.get(token, -10.0) for token in passage) for passage in passages]

    def close(self):
        pass


class ScriptedEngine:
    """Each script is a little less likely than the one before it. Off the scripts, the text ends."""

    shape = ModelShape(32128, 8, 1, 8, 1, 1, 0, END)

    def __init__(self, *scripts):
        self.scripts = [(*flan_tokenizer().encode(script), END) for script in scripts]
        self.batch_sizes = []

    def encode(self, prompts):
        return list(prompts)

    def step(self, steps):
        self.batch_sizes.append(len(steps))
        return [self.decode(step) for step in steps]

    def decode(self, step):
        beams = zip(step.parents.tolist(), step.tokens.tolist(), strict=True)
        written = [(*step.cache[parent], token) for parent, token in beams] if step.cache else [()]
        logits = np.full((len(written), self.shape.vocab_size), -30, dtype=np.float32)
        logits[:, END] = -20
        for row, ids in zip(logits, written, strict=True):
            for rank, script in reversed(list(enumerate(self.scripts))):
                if script[: len(ids)] == ids and len(ids) < len(script):
                    row[script[len(ids)]] = -rank
        return Decoded(logits, written)

    def close(self):
        pass


def job_of(service, request):
    """Read, but not yet handed to a scheduler."""
    return finished(service.planner.job(request, service.planner.options(request)))


def prompt_ids(service, request):
    return next(service.run([request])).attempt.input_ids


def scripted_pipeline(*scripts, contract="", scores=None):
    """With `scores`, the pipeline has a ScriptedReranker."""
    parsed, reranking = parse_contract(contract), None
    if scores is not None:
        reading = parsed.reading.model_copy(update={"reranker": "scripted"})
        parsed = parsed.model_copy(update={"reading": reading})
        reranking = ScriptedReranker(scores), minilm_tokenizer()
    return Service(ScriptedEngine(*scripts), flan_tokenizer(), parsed, reranking=reranking)
