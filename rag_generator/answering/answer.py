"""A finished generation -> its answer: cited, quoted and judged. Once a row, and off the decode thread."""

import math
from dataclasses import replace

import numpy as np

from rag_documents.passages import Passage
from rag_generator.answering.answer_types import fitted
from rag_generator.answering.citations import Citer
from rag_generator.answering.confidence import confidence
from rag_generator.answering.findings import Finding, cited
from rag_generator.decoding.generation import Generation
from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.questions import is_bare_question
from rag_generator.request import Answer

NO_SOURCE = (-1, -1, -1)


def finding_of(generation: Generation) -> Finding:
    """Before any answer is withheld for its confidence."""
    if generation.choice is None:
        raise ValueError("the generation has not finished")
    finding = cited(generation)
    if generation.has_answer_types and len(generation.excerpts) > 1:
        finding = fitted(generation, finding)
    if generation.requires_support and (text := finding.choice.answer) and not finding.is_held:
        if len(generation.excerpts) > 1:
            return finding.doubted("unsupported") if finding.choice.status == "ok" else finding
        prompt = [Excerpt(0, 0, generation.prompt), *generation.excerpts]
        if is_bare_question(generation.prompt) or not Citer(prompt, generation.readings).cite(text):
            return finding.doubted("no_passages")
    return finding


def answer_of(generation: Generation) -> Answer:
    parts = [generation, *generation.others]
    findings = list(map(finding_of, parts))
    sure = float(np.float32(math.prod(map(confidence, parts, findings))))
    finding, chosen = _together(findings), generation.chosen
    if generation.retried:
        method = f"beam_fallback:{finding.choice.method}"
        finding = replace(finding, choice=finding.choice._replace(method=method))
    if finding.choice.answer and sure < generation.min_confidence:
        finding = finding.withheld("low_confidence")
    choice, quote = finding.choice, finding.quote
    passage = (
        Passage.from_json(generation.retrieved[quote.source[0]]) if quote and generation.retrieved else None
    )
    return Answer(
        text_output=choice.answer or "",
        status=choice.status,
        method=choice.method,
        raw_output="; ".join(part.chosen.plain_text for part in parts),
        finish_reason=chosen.finish_reason,
        score=chosen.score,
        source=finding.place.source if finding.place else NO_SOURCE,
        input_truncated=generation.input_truncated,
        num_input_tokens=sum(part.num_input_tokens for part in parts),
        num_output_tokens=sum(part.chosen.token_count for part in parts),
        logits_digest=generation.logits_digest,
        bundle_id=generation.bundle_id,
        confidence=sure,
        passages_read=tuple(dict.fromkeys(one.passage for part in parts for one in part.excerpts[:-1])),
        answer_type=finding.answer_type,
        quote=quote.words if quote else "",
        quote_source=quote.source if quote else NO_SOURCE,
        passage_scores=tuple(generation.passage_scores),
        document=passage.document if passage else "",
        location=passage.location_at(quote.start) if passage and quote else "",
        retrieved=tuple(generation.retrieved),
        index_id=generation.index_id,
        threshold=generation.min_confidence,
        calibrated=bool(generation.weights),
    )


def _together(findings: list[Finding]) -> Finding:
    """Several questions in one are answered all, or not at all. The quote is the first one's."""
    if len(findings) == 1:
        return findings[0]
    worst = max(findings, key=lambda one: (one.choice.answer is None, one.choice.status != "ok")).choice
    text = worst.answer and "; ".join(one.choice.answer or "" for one in findings)
    return Finding(worst._replace(answer=text), "list", None, findings[0].quote)
