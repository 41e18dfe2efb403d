"""The LangChain and Haystack components, each behind its framework's own retriever."""

import asyncio
import sys

import haystack
import pytest
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore

from rag_pipeline.client import BadInputError
from rag_pipeline.haystack import RagPipelineReader
from rag_pipeline.langchain import RagPipelineRunnable
from tests.support.commands import run
from tests.support.needs import ROOT

TEXTS = ["Tea comes from a plant.", "A tunnel came first.\fThe bridge ends near Malmö. It opened in 2000."]
QUESTION = "Near which city does the bridge end?"


@pytest.fixture(params=["url", "reader"])
def pipeline(request, server, reader):
    return server.url if request.param == "url" else reader


@pytest.mark.parametrize("framework", ["langchain", "haystack"])
def test_the_example_prints_the_answer_and_its_document(server, framework):
    result = run(ROOT / "examples" / f"with_{framework}.py", server.url, command=[sys.executable])
    assert result.stdout == "ok: July 2000\nfrom bridge.md, characters 49 to 58\n", result.stderr


def test_langchain(pipeline):
    store = InMemoryVectorStore.from_documents(list(map(Document, TEXTS)), DeterministicFakeEmbedding(size=8))
    runnable = RagPipelineRunnable(pipeline)
    chain = {"question": RunnablePassthrough(), "documents": store.as_retriever()} | runnable
    found = chain.invoke(QUESTION)
    _, start, end = found["source"]
    assert found["document"].page_content[start:end] == found["text_output"] == "Malmö"
    assert [asyncio.run(chain.ainvoke(QUESTION)), *chain.stream(QUESTION)] == chain.batch([QUESTION] * 2)

    withheld = runnable.bind(min_confidence=1.0).invoke({"question": QUESTION, "documents": TEXTS})
    assert (withheld["method"], withheld["document"]) == ("low_confidence", None)
    assert runnable.invoke({"question": QUESTION, "documents": []})["method"] == "empty_context"
    with pytest.raises(BadInputError, match="has input, context; give a dict with question and documents"):
        runnable.invoke({"input": QUESTION, "context": TEXTS})


def test_haystack(pipeline, reader):
    store = InMemoryDocumentStore()
    store.write_documents([haystack.Document(content=text, meta={"page_number": 4}) for text in TEXTS])
    whole, component = haystack.Pipeline(), RagPipelineReader(pipeline)
    whole.add_component("retriever", InMemoryBM25Retriever(store))
    whole.add_component("reader", component)
    whole.connect("retriever", "reader")
    result = whole.run({"query": QUESTION, "top_k": 2}, include_outputs_from={"retriever"})
    [found], documents = result["reader"]["answers"], result["retriever"]["documents"]
    assert found.document.content[found.document_offset.start : found.document_offset.end] == "Malmö"
    assert found.score == reader.ask(QUESTION, [document.content for document in documents]).confidence
    assert found.meta["answer_page_number"] == 5
    assert asyncio.run(component.run_async(QUESTION, documents))["answers"] == [found]

    [withheld] = component.run(QUESTION, documents, score_threshold=1.0)["answers"]
    assert (withheld.data, withheld.document, withheld.score) == (None, None, 1 - found.score)


def test_a_haystack_reader_with_a_url_is_saved_and_loaded(server):
    whole = haystack.Pipeline()
    whole.add_component("reader", RagPipelineReader(server.url, 1.0, {"beam_width": 2}))
    loaded = haystack.Pipeline.loads(whole.dumps(), allowed_modules=["rag_pipeline"])
    assert loaded.dumps() == whole.dumps()
    result = loaded.run({"query": QUESTION, "documents": [haystack.Document(content=TEXTS[1])]})
    assert result["reader"]["answers"][0].meta["method"] == "low_confidence"
