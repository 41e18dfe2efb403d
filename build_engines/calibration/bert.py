"""The pairs that a reranker is calibrated and gated on, and its calibration."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from build_engines.calibration.t5 import Statistics, keep_peaks, observe
from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.graphs.bert import write_graph
from build_engines.graphs.exact import ExactBert
from build_engines.graphs.quantize import Floats
from build_engines.graphs.writer import Value
from rag_evaluation import question_sets
from rag_evaluation.questions import Question
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.engines.interface import Pair
from rag_generator.engines.onnx.reranker import GraphReranker
from rag_generator.errors import BadInputError

_QUESTIONS = 48  # more change neither the peaks nor the gate's verdict, and each takes a tenth of a second
_OWN_PASSAGES = 3


def sample_pairs(questions: Sequence[Question], tokenizer: PairTokenizer, flag: str) -> list[list[Pair]]:
    """For some of the questions, whatever their order: their own passages, and one of another question's."""
    chosen = sorted((q for q in questions if q.context), key=question_sets.fingerprint)[:_QUESTIONS]
    if not chosen:
        raise BadInputError(
            f"None of the {len(questions)} questions has a passage for the reranker to score. "
            f"Give {flag} questions with a `context`."
        )
    contexts = [question.context or () for question in chosen]
    return [
        tokenizer.pairs(question.question, [*contexts[at][:_OWN_PASSAGES], contexts[at - 1][-1]])
        for at, question in enumerate(chosen)
    ]


def calibrate(checkpoint: RerankerCheckpoint, pairs: Iterable[Sequence[Pair]], threads: int) -> Statistics:
    """The largest value that each channel of each product's input takes."""
    statistics: Statistics = {}
    with tempfile.TemporaryDirectory(prefix="rag-pipeline-calibration-") as scratch:
        write_graph(checkpoint, Path(scratch), "fp32", _ObservedBert)
        with closing(GraphReranker(Path(scratch), threads)) as reranker:
            for some in pairs:
                for outputs in reranker.run(some):
                    keep_peaks(statistics, outputs)
    return dict(sorted(statistics.items()))


class _ObservedBert(ExactBert):
    def multiply(self, hidden: Value, name: str, matrix: Floats) -> Value:
        observe(self.graph, hidden, name)
        return super().multiply(hidden, name, matrix)
