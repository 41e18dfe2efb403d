"""The pipeline as the last step of a LangChain chain. It needs langchain-core and httpx alone.

Usage: python examples/with_langchain.py [URL]
"""

import sys

import httpx
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda, RunnablePassthrough


def reader(url):
    """A Runnable from `question` and `documents` to the pipeline's outputs, with the `document` quoted."""

    def answer(inputs):
        documents = inputs["documents"]
        request = {"text_input": inputs["question"], "context": [item.page_content for item in documents]}
        reply = httpx.post(f"{url}/v2/models/rag_pipeline/generate", json=request, timeout=60)
        if reply.is_error:
            raise RuntimeError(reply.text)
        outputs = reply.json()
        index = outputs["source"][0]
        return outputs | {"document": documents[index] if index >= 0 else None}

    return RunnableLambda(answer)


DOCUMENTS = [
    Document("Green tea and black tea come from one plant, Camellia sinensis.", metadata={"file": "tea.md"}),
    Document("The Øresund Bridge ends near Malmö. It opened in July 2000.", metadata={"file": "bridge.md"}),
]

if __name__ == "__main__":
    retriever = RunnableLambda(lambda question: DOCUMENTS)  # yours goes here: vector_store.as_retriever()
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
    chain = {"question": RunnablePassthrough(), "documents": retriever} | reader(url)
    result = chain.invoke("When did the bridge open?")
    print(f"{result['status']}: {result['text_output']}")
    if result["document"]:
        _, start, end = result["source"]
        print(f"from {result['document'].metadata['file']}, characters {start} to {end}")
