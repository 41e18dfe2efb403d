"""The LangChain, Haystack and LlamaIndex components, each behind its framework's own retriever."""

import asyncio
import runpy
import sys

import haystack
import pytest
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from langchain_classic.chains import create_retrieval_chain
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import MockEmbedding, Settings, VectorStoreIndex
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import NodeWithScore, TextNode

from rag_pipeline import Reader
from rag_pipeline.client import BadInputError
from rag_pipeline.haystack import RagPipelineReader
from rag_pipeline.langchain import RagPipelineRunnable
from rag_pipeline.llama_index import RagPipelineSynthesizer
from tests.support.needs import ROOT

TEXTS = ["Tea comes from a plant.", "A tunnel came first.\fThe bridge ends near Malmö. It opened in 2000."]
QUESTION = "Near which city does the bridge end?"
LEASES = {
    f"{name} lease": f"The tenant may end this lease with a notice period of {period}."
    for name, period in (("Aster", "one month"), ("Brandt", "six months"), ("Corvin", "two weeks"))
}
REFUSED = "There is no sure answer"


@pytest.fixture(autouse=True)
def _no_tokenizer_to_download(monkeypatch):
    monkeypatch.setattr("llama_index.core.global_tokenizer", str.split)
    monkeypatch.setattr(Settings, "_llm", None)


@pytest.fixture(params=["url", "reader"])
def pipeline(request, server, reader):
    return server.url if request.param == "url" else reader


@pytest.fixture(scope="module")
def grounded(grounded_repository):
    with Reader(grounded_repository) as opened:
        yield opened


def retriever():
    documents = list(map(Document, TEXTS))
    return InMemoryVectorStore.from_documents(documents, DeterministicFakeEmbedding(size=8)).as_retriever()


def nodes(texts):
    return [NodeWithScore(node=TextNode(text=text)) for text in texts]


def awaited(stream):
    async def collect():
        return [item async for item in stream]

    return asyncio.run(collect())


@pytest.mark.parametrize("framework", ["langchain", "haystack", "llama_index"])
def test_the_example_prints_the_answer_and_its_document(server, framework, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", server.url])
    runpy.run_path(ROOT / "examples" / f"with_{framework}.py")
    assert capsys.readouterr().out == "ok: July 2000\nfrom bridge.md, characters 49 to 58\n"


@pytest.mark.parametrize("title", LEASES)
def test_each_component_tells_documents_apart_by_their_titles(grounded, title):
    question, options = f"What is the notice period in the {title}?", {"min_confidence": 0}
    documents = [Document(text, metadata={"source": f"/leases/{name}.pdf"}) for name, text in LEASES.items()]
    found = RagPipelineRunnable(grounded, **options).invoke({"question": question, "documents": documents})
    assert found["quote"] == found["document"].page_content == LEASES[title]

    documents = [haystack.Document(content=text, meta={"title": name}) for name, text in LEASES.items()]
    [answer] = RagPipelineReader(grounded, options=options, no_answer=False).run(question, documents)[
        "answers"
    ]
    assert (answer.data, answer.document.meta["title"]) == (found["text_output"], title)

    held = [TextNode(id_=name, text=text, metadata={"title": name}) for name, text in LEASES.items()]
    response = RagPipelineSynthesizer(grounded, **options).synthesize(
        question, [NodeWithScore(node=node) for node in held]
    )
    assert (str(response), response.metadata["rag"]["node_id"]) == (found["text_output"], title)


def test_langchain_gives_the_outputs_by_name(pipeline):
    runnable = RagPipelineRunnable(pipeline)
    chain = {"question": RunnablePassthrough(), "documents": retriever()} | runnable
    found = chain.invoke(QUESTION)
    _, start, end = found["source"]
    assert found["document"].page_content[start:end] == found["text_output"] == "Malmö"
    others = [
        asyncio.run(chain.ainvoke(QUESTION)),
        *chain.stream(QUESTION),
        *awaited(chain.astream(QUESTION)),
    ]
    assert others == chain.batch([QUESTION] * 3)

    withheld = runnable.bind(min_confidence=1.0).invoke({"question": QUESTION, "documents": TEXTS})
    assert (withheld["method"], withheld["document"]) == ("low_confidence", None)
    assert runnable.invoke({"question": QUESTION, "documents": []})["method"] == "empty_context"
    with pytest.raises(BadInputError, match="has query, docs; give a dict with input and context"):
        runnable.invoke({"query": QUESTION, "docs": TEXTS})


@pytest.mark.parametrize(("least", "text"), [(None, "Malmö"), (1.0, REFUSED)])
def test_langchains_retrieval_chain_gets_text_whole_and_streamed(pipeline, least, text):
    chain = create_retrieval_chain(retriever(), RagPipelineRunnable(pipeline, min_confidence=least))
    asked = {"input": QUESTION}
    whole = chain.invoke(asked)["answer"]
    assert whole.startswith(text)
    assert asyncio.run(chain.ainvoke(asked))["answer"] == whole
    for chunks in (chain.stream(asked), awaited(chain.astream(asked))):
        assert "".join(chunk.get("answer", "") for chunk in chunks) == whole


def test_langchain_streams_a_long_answer_in_pieces(pipeline):
    asked = {
        "question": "What does the sign say?",
        "context": 'The sign says "walk slowly on the left side".',
    }
    runnable = RagPipelineRunnable(pipeline)
    assert len(pieces := list(runnable.stream(asked))) > 1
    assert "".join(pieces) == runnable.invoke(asked)


def test_langchain_reads_a_follow_up_with_its_history(reader):
    context = ["The Lorne tunnel opened in 1926.", "The Ashby viaduct opened in 1871."]
    for subject, year in (("Ashby viaduct", "1871"), ("Lorne tunnel", "1926")):
        history = [("human", f"Who built the {subject}?"), ("ai", "Ann Vance")]
        asked = {"input": "When did it open?", "context": context, "chat_history": history}
        assert RagPipelineRunnable(reader).invoke(asked) == year


def test_haystack(pipeline, reader):
    store = InMemoryDocumentStore()
    store.write_documents([haystack.Document(content=text, meta={"page_number": 4}) for text in TEXTS])
    whole, component = haystack.Pipeline(), RagPipelineReader(pipeline)
    component.warm_up()
    whole.add_component("retriever", InMemoryBM25Retriever(store))
    whole.add_component("reader", component)
    whole.connect("retriever", "reader")
    result = whole.run({"query": QUESTION, "top_k": 2}, include_outputs_from={"retriever"})
    [found, nothing], documents = result["reader"]["answers"], result["retriever"]["documents"]
    assert found.document.content[found.document_offset.start : found.document_offset.end] == "Malmö"
    assert found.context[found.context_offset.start : found.context_offset.end] == "Malmö"
    assert found.score == reader.ask(QUESTION, [document.content for document in documents]).confidence
    assert found.meta["answer_page_number"] == 5
    assert (nothing.data, nothing.document, nothing.score) == (None, None, 1 - found.score)
    assert asyncio.run(component.run_async(QUESTION, documents))["answers"] == [found, nothing]


def test_haystacks_arguments_work_as_in_its_own_reader(reader):
    def texts(component, documents=TEXTS, **arguments):
        documents = [haystack.Document(content=text) for text in documents]
        return [one.data for one in component.run(QUESTION, documents, **arguments)["answers"]]

    plain = RagPipelineReader(reader, top_k=1)
    assert texts(plain) == ["Malmö", None]
    assert texts(plain, []) == texts(plain, score_threshold=1.0) == []
    assert texts(plain, no_answer=False) == texts(plain, score_threshold=0.5) == ["Malmö"]
    assert texts(RagPipelineReader(reader, no_answer=False), no_answer=True) == ["Malmö", None]
    strict = RagPipelineReader(reader, options={"min_confidence": 1.0})
    assert (texts(strict), texts(strict, no_answer=False)) == ([None], [])


def test_haystacks_threshold_does_not_loosen_the_bundles(grounded):
    asked = "Who painted the bridge?", [haystack.Document(content=text) for text in TEXTS]
    [withheld] = RagPipelineReader(grounded, score_threshold=0.0).run(*asked)["answers"]
    assert (withheld.data, withheld.meta["status"]) == (None, "no_answer")
    assert withheld.meta["threshold"] > 0


def test_a_haystack_pipeline_is_saved_and_loaded(pipeline):
    whole = haystack.Pipeline()
    options = {"beam_width": 2, "stop_words": ("near",), "min_confidence": 1.0}
    whole.add_component("reader", RagPipelineReader(pipeline, 0.001, options, top_k=3))
    loaded = haystack.Pipeline.loads(whole.dumps(), allowed_modules=["rag_pipeline.haystack"])
    assert loaded.dumps() == whole.dumps()
    asked = {"query": QUESTION, "documents": [haystack.Document(content=TEXTS[1])]}
    assert loaded.run(asked) == whole.run(asked)
    assert loaded.run(asked)["reader"]["answers"][0].meta["method"] == "low_confidence"


def test_a_clients_headers_are_never_saved(client):
    with pytest.raises(BadInputError, match="give it a URL or a Reader"):
        RagPipelineReader(client).to_dict()


@pytest.mark.parametrize(("least", "text"), [(None, "Malmö"), (1.0, REFUSED)])
def test_llama_index_whole_and_streamed(pipeline, least, text):
    held = [TextNode(text=one, metadata={"author": "Ann Lee"}) for one in TEXTS]
    found = VectorStoreIndex(held, embed_model=MockEmbedding(embed_dim=8)).as_retriever()
    whole, streamed = (
        RetrieverQueryEngine(found, RagPipelineSynthesizer(pipeline, streaming=flows, min_confidence=least))
        for flows in (False, True)
    )
    response = whole.query(QUESTION)
    assert str(response).startswith(text)
    outputs, (_, start, end) = response.metadata["rag"], response.metadata["rag"]["source"]
    assert (outputs["node_id"], TEXTS[1][start:end]) == ((None, "") if least else (held[1].node_id, text))

    async def others():
        return [await whole.aquery(QUESTION), await (await streamed.aquery(QUESTION)).get_response()]

    assert [streamed.query(QUESTION).get_response(), *asyncio.run(others())] == [response] * 3
    assert Settings._llm is None  # so nothing has looked for OpenAI's key


def test_llama_index_with_no_nodes_or_with_bare_texts(reader):
    synthesizer = RagPipelineSynthesizer(reader)
    assert str(synthesizer.synthesize(QUESTION, [])) == "Empty Response"
    assert synthesizer.get_response(QUESTION, TEXTS) == str(synthesizer.synthesize(QUESTION, nodes(TEXTS)))


def test_llama_indexs_own_shortcut_needs_no_llm(reader):
    Settings.llm = None
    index = VectorStoreIndex([TextNode(text=TEXTS[1])], embed_model=MockEmbedding(embed_dim=8))
    engine = index.as_query_engine(response_synthesizer=RagPipelineSynthesizer(reader))
    assert str(engine.query(QUESTION)) == "Malmö"


def test_a_yes_or_no_cites_its_quotation(grounded):
    documents = [haystack.Document(content=text) for text in TEXTS]
    component = RagPipelineReader(grounded, options={"min_confidence": 0}, no_answer=False)
    [found] = component.run("Does the bridge end near Malmö?", documents)["answers"]
    assert (found.meta["answer_type"], found.document) == ("yes_no", documents[1])
    assert TEXTS[1][found.document_offset.start : found.document_offset.end] == found.context
