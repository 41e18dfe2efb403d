"""OpenAI's routes, as a layer over `AsyncClient`. Internal: `serve --openai-port` runs them."""

from rag_pipeline.openai.server import serving

__all__ = ["serving"]
