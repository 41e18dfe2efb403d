"""The results of all gates, and those that ship, so that the default bundle need not answer in FP32 again.

Exact engines give the same results wherever they are built, so passing once is passing everywhere.
"""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from build_engines.gate import answers, bert, t5
from build_engines.reporter import Reporter
from rag_evaluation import question_sets
from rag_evaluation.questions import Question
from rag_generator.bundle.manifest import Accuracy, RerankerAccuracy, Stored, TokenDivergence
from rag_generator.hashing import hash_json

SHIPPED = Path(__file__).with_name("passed.json")  # `make default-id` writes it


class GateResults(Stored):
    """Of the whole pipeline's answers, and of each component under its name."""

    answers: Accuracy
    t5: TokenDivergence
    reranker: RerankerAccuracy | None = None

    def enforce(self, reporter: Reporter) -> None:
        """Reports all figures, and then raises BundleError for the first that is past its limit."""
        results = [(gate, found) for name, gate in _GATES.items() if (found := getattr(self, name))]
        for gate, found in results:
            reporter.note(gate.summary(found))
        for gate, found in results:
            gate.enforce(found)


_GATES = {"reranker": bert, "answers": answers, "t5": t5}
RESULTS_BY_KEY = TypeAdapter(dict[str, GateResults])


def gate_key(unfitted_id: str, questions: Sequence[Question], max_loss: float | None) -> str:
    """`unfitted_id` is the bundle's id before its confidence is filled in. The gates withhold no answer."""
    limits = [max_loss, answers.ALLOWANCE, answers.STANDARD_ERRORS, t5.LIMIT, bert.ALLOWANCE]
    return hash_json([unfitted_id, question_sets.digest(questions, with_answers=True), limits])


def shipped_results(key: str) -> GateResults | None:
    return RESULTS_BY_KEY.validate_json(SHIPPED.read_bytes()).get(key)
