"""The stock RAG flows of LangChain, LlamaIndex and Haystack, each on its package's own OpenAI client.

A flow takes the URL of /v1, a question, the passages that its retriever finds, and the earlier turns'
texts. It returns what the person sees. Where a package ships no prompt, the wording is ours.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from haystack import Document as HaystackDocument
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage as HaystackMessage
from haystack.utils import Secret
from langchain_classic.chains import create_retrieval_chain
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_classic.chains.question_answering import stuff_prompt
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI
from llama_index.core import set_global_tokenizer
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.llms.openai_like import OpenAILike

Texts = Sequence[str]
_MODEL, _KEY = "rag_pipeline", "unused"
_RULES = "You answer questions. Use the retrieved context below. If it lacks the answer, say so."
_HAYSTACK_TEMPLATE = """
Given the documents below, answer the question.

Context:
{% for document in documents %}
    {{ document.content }}
{% endfor %}

Question: {{ question }}
Answer:
"""


def _roles(history: Texts) -> list[tuple[str, str]]:
    return [(("user", "assistant")[turn % 2], text) for turn, text in enumerate(history)]


@cache
def _langchain_model(url: str) -> ChatOpenAI:
    return ChatOpenAI(base_url=url, api_key=_KEY, model=_MODEL, max_retries=0)


def _langchain_retriever(passages: Texts) -> Any:
    return RunnableLambda(lambda *_, **__: list(map(Document, passages)))


def _retrieval_chain(url: str, question: str, passages: Texts, history: Texts = ()) -> str:
    system, user = stuff_prompt.CHAT_PROMPT.messages
    prompt = ChatPromptTemplate([system, MessagesPlaceholder("chat_history"), user])
    combine = create_stuff_documents_chain(_langchain_model(url), prompt)
    chain = create_retrieval_chain(_langchain_retriever(passages), combine)
    return chain.invoke({"question": question, "chat_history": _roles(history)})["answer"]


def _rag_prompt(url: str, question: str, passages: Texts, history: Texts = ()) -> str:
    """A retriever that is piped straight into a prompt has its Documents printed there."""
    template = _RULES + "\nQuestion: {question} \nContext: {context} \nAnswer:"
    prompt = ChatPromptTemplate([MessagesPlaceholder("history"), ("user", template)])
    asked = {"question": question, "context": list(map(Document, passages)), "history": _roles(history)}
    return "".join((prompt | _langchain_model(url) | StrOutputParser()).stream(asked))


def _retriever_tool(url: str, question: str, passages: Texts, history: Texts = ()) -> str:
    tool = create_retriever_tool(_langchain_retriever(passages), "search", "Searches the documents.")
    call = {"name": "search", "args": {"query": question}, "id": "1", "type": "tool_call"}
    messages = [*_roles(history), ("user", question), AIMessage("", tool_calls=[call]), tool.invoke(call)]
    return _langchain_model(url).bind_tools([tool], tool_choice="auto").invoke(messages).text


class _Retriever(BaseRetriever):
    def __init__(self, passages: Texts) -> None:
        super().__init__()
        self._passages = passages

    def _retrieve(self, query_bundle: Any) -> list[NodeWithScore]:
        return [NodeWithScore(node=TextNode(text=text)) for text in self._passages]


@cache
def llama_model(url: str, is_chat: bool = True) -> OpenAILike:
    set_global_tokenizer(str.split)  # its own may be downloaded
    return OpenAILike(api_base=url, api_key=_KEY, model=_MODEL, is_chat_model=is_chat, max_retries=0)


def _query_engine(url: str, question: str, passages: Texts, *, is_chat: bool) -> str:
    engine = RetrieverQueryEngine.from_args(_Retriever(passages), llm=llama_model(url, is_chat))
    return str(engine.query(question))


def _chat_engine(url: str, question: str, passages: Texts, history: Texts = (), *, kind: Any) -> str:
    engine = kind.from_defaults(_Retriever(passages), llm=llama_model(url))
    earlier = [ChatMessage(role=role, content=text) for role, text in _roles(history)]
    return str(engine.chat(question, earlier))


@cache
def _haystack(url: str) -> tuple[ChatPromptBuilder, OpenAIChatGenerator]:
    builder = ChatPromptBuilder([HaystackMessage.from_user(_HAYSTACK_TEMPLATE)], required_variables="*")
    return builder, OpenAIChatGenerator(Secret.from_token(_KEY), _MODEL, api_base_url=url, max_retries=0)


def _prompt_builder(url: str, question: str, passages: Texts, history: Texts = ()) -> str:
    builder, generator = _haystack(url)
    documents = [HaystackDocument(content=text) for text in passages]
    earlier = [getattr(HaystackMessage, f"from_{role}")(text) for role, text in _roles(history)]
    messages = earlier + builder.run(question=question, documents=documents)["prompt"]
    return generator.run(messages)["replies"][0].text


CHATS: dict[str, Callable[..., str]] = {
    "LangChain, retrieval chain": _retrieval_chain,
    "LangChain, one prompt": _rag_prompt,
    "LangChain, retriever tool": _retriever_tool,
    "LlamaIndex, context chat": partial(_chat_engine, kind=ContextChatEngine),
    "LlamaIndex, condensing chat": partial(_chat_engine, kind=CondensePlusContextChatEngine),
    "Haystack, prompt builder": _prompt_builder,
}
FLOWS = CHATS | {
    "LlamaIndex, query engine": partial(_query_engine, is_chat=True),
    "LlamaIndex, query engine on completions": partial(_query_engine, is_chat=False),
}
