import pytest

from rag_generator.request import Request
from tests.support.scripted import scripted_pipeline

READS = """
[prompt]
yes_no_template = "{context} Yes or no: {question}"
mend_typos = true
[reading]
structure = "markdown"
selection = "staged"
[generation]
answer_types = true
[acceptance]
require_support = true
[confidence]
refusal = "unanswerable"
bars_capital = true
"""


@pytest.fixture
def scripted():
    """`scripted(what the model writes, scores by word)` is a service that reads as `grounded` does."""
    services = []

    def make(*written, scores):
        services.append(scripted_pipeline(*written, contract=READS, scores=scores))
        return services[-1]

    yield make
    for service in services:
        service.close()


@pytest.fixture
def ask(scripted):
    """The model writes `written`, from the window that holds the word `best`."""

    def answer(question, *context, written, best, **options):
        request = Request(question, context, **options)
        *pieces, whole = scripted(written, scores={best: 9.0}).stream(request)
        assert "".join(pieces) == whole.text_output
        passage, start, end = whole.quote_source
        assert context[passage][start:end] == whole.quote
        assert 0 < len(whole.quote) <= 1500
        return whole

    return answer
