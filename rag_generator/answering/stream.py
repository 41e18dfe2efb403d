"""What a first try writes, a piece at a time -> the pieces of its answer that can no longer change."""

import extractor
from extractor.stops import Stops
from rag_generator.answering.citations import Citer
from rag_generator.decoding.generation import NO_LEAST_SCORE, Generation
from rag_generator.errors import PipelineError


class AnswerStream:
    """Each piece costs its own length. The pieces join to the start of the final answer."""

    def __init__(self, unfinished: Generation) -> None:
        self._may_be_withheld = unfinished.min_score > NO_LEAST_SCORE or unfinished.min_confidence > 0
        self._extractor = extractor.StreamExtractor(unfinished.contract, prompt=unfinished.prompt)
        self._quotation = Citer(unfinished.excerpts, unfinished.readings).follow()
        self._stops = Stops(tuple(unfinished.contract.stop))
        self._held = ""  # white space, or what respelling could turn into a stop

    def feed(self, generated: str) -> str:
        if self._may_be_withheld:
            return ""
        self._held += self._quotation.feed(self._extractor.feed(generated))
        length, _ = self._stops.clear_length(self._held, more_to_come=True)
        piece = self._held[:length].rstrip()
        self._held = self._held[len(piece) :]
        return piece


def last_piece(answer: str, sent: str) -> str:
    if not answer.startswith(sent):
        raise PipelineError("The answer does not continue the text already streamed; ask rag_pipeline.")
    return answer[len(sent) :]
