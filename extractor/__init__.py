"""Finds the answer in generated text, or says why there is none."""

from extractor.api import StreamExtractor, extract
from extractor.contract import Contract
from extractor.result import Extraction, RAGExtractorError
from extractor.tokens import unwritable

__all__ = ["Contract", "Extraction", "RAGExtractorError", "StreamExtractor", "extract", "unwritable"]
