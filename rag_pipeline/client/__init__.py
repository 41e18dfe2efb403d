"""A typed client for `rag_pipeline` and `rag_pipeline_stream`, over HTTP or gRPC."""

from generator.errors import BadInputError, EngineError, PipelineError, UnavailableError
from generator.request import Answer
from rag_pipeline.client.client import AsyncClient, Client
from rag_pipeline.client.tensors import Options

__all__ = [
    "Answer",
    "AsyncClient",
    "BadInputError",
    "Client",
    "EngineError",
    "Options",
    "PipelineError",
    "UnavailableError",
]
