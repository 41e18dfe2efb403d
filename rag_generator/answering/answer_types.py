"""Makes a cited phrase into the answer that its question asks for."""

from dataclasses import replace

from rag_generator.answering import quotes
from rag_generator.answering.findings import Finding
from rag_generator.decoding.generation import Generation


def fitted(generation: Generation, finding: Finding) -> Finding:
    if not finding.quote or not finding.choice.answer:
        return replace(finding, answer_type=generation.answer_type)
    if generation.answer_type == "yes_no":
        assert generation.choice
        return Finding(generation.choice, "yes_no", None, finding.quote, True)
    if generation.answer_type == "phrase":
        return finding
    quote = quotes.block_around(finding.quote)
    choice = finding.choice._replace(answer=quote.text, status="ok")
    return Finding(choice, generation.answer_type, quote, quote, True)
