"""The pipeline behind a Haystack retriever. Usage: python examples/with_haystack.py [URL]"""

import sys

from haystack import Document, Pipeline
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore

from rag_pipeline.haystack import RagPipelineReader

DOCUMENTS = [
    Document(content="Green tea and black tea come from the same plant.", meta={"file": "tea.md"}),
    Document(
        content="The Øresund Bridge ends near Malmö. It opened in July 2000.", meta={"file": "bridge.md"}
    ),
]

store = InMemoryDocumentStore()
store.write_documents(DOCUMENTS)
pipeline = Pipeline()
pipeline.add_component("retriever", InMemoryBM25Retriever(store))
pipeline.add_component("reader", RagPipelineReader(sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"))
pipeline.connect("retriever", "reader")

answer = pipeline.run({"query": "When did the bridge open?"})["reader"]["answers"][0]
print(f"{answer.meta.get('status', 'no_answer')}: {answer.data}")
if answer.document:
    span = answer.document_offset
    print(f"from {answer.document.meta['file']}, characters {span.start} to {span.end}")
