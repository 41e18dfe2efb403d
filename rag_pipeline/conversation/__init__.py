"""OpenAI-style messages -> the question, and the passages that a RAG framework wrote into them."""

from rag_pipeline.conversation.reading import Conversation, read_conversation, read_prompt
from rag_pipeline.conversation.titles import title_of

__all__ = ["Conversation", "read_conversation", "read_prompt", "title_of"]
