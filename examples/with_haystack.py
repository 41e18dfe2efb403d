"""The pipeline as a Haystack component. It needs haystack-ai and httpx alone.

Usage: python examples/with_haystack.py [URL]
"""

import math
import sys

import httpx
from haystack import Document, Pipeline, component
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.dataclasses import ExtractedAnswer
from haystack.document_stores.in_memory import InMemoryDocumentStore


@component
class Reader:
    def __init__(self, url: str):
        self.url = url

    @component.output_types(answers=list[ExtractedAnswer])
    def run(self, query: str, documents: list[Document]):
        request = {"text_input": query, "context": [item.content or "" for item in documents]}
        reply = httpx.post(f"{self.url}/v2/models/rag_pipeline/generate", json=request, timeout=60)
        if reply.is_error:
            raise RuntimeError(reply.text)
        outputs = reply.json()
        index, start, end = outputs["source"]
        answer = ExtractedAnswer(
            query=query,
            data=outputs["text_output"] or None,
            score=math.exp(outputs["score"]) if outputs["text_output"] else 0.0,
            document=documents[index] if index >= 0 else None,
            document_offset=ExtractedAnswer.Span(start, end) if index >= 0 else None,
            meta={"status": outputs["status"], "method": outputs["method"]},
        )
        return {"answers": [answer]}


DOCUMENTS = [
    Document(content="Green tea and black tea come from the same plant.", meta={"file": "tea.md"}),
    Document(
        content="The Øresund Bridge ends near Malmö. It opened in July 2000.", meta={"file": "bridge.md"}
    ),
]

if __name__ == "__main__":
    store = InMemoryDocumentStore()
    store.write_documents(DOCUMENTS)
    pipeline = Pipeline()
    pipeline.add_component("retriever", InMemoryBM25Retriever(store))
    pipeline.add_component("reader", Reader(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"))
    pipeline.connect("retriever", "reader")
    [answer] = pipeline.run({"query": "When did the bridge open?"})["reader"]["answers"]
    print(f"{answer.meta['status']}: {answer.data}")
    if answer.document:
        span = answer.document_offset
        print(f"from {answer.document.meta['file']}, characters {span.start} to {span.end}")
