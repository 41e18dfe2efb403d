"""A typed client for `rag_pipeline` and `rag_pipeline_stream`, over HTTP or gRPC."""

from rag_generator.errors import BadInputError, EngineError, PipelineError, UnavailableError
from rag_generator.request import Answer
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
