"""OpenAI-style messages -> the question, and the passages that a RAG framework wrote into them."""

from rag_pipeline.conversation.reading import Conversation, read_conversation, read_prompt

__all__ = ["Conversation", "read_conversation", "read_prompt"]
