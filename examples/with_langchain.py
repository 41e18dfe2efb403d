"""The pipeline behind a LangChain retriever. Usage: python examples/with_langchain.py [URL]"""

import sys

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore

from rag_pipeline.langchain import RagPipelineRunnable

DOCUMENTS = [
    Document("Green tea and black tea come from one plant, Camellia sinensis.", metadata={"file": "tea.md"}),
    Document("The Øresund Bridge ends near Malmö. It opened in July 2000.", metadata={"file": "bridge.md"}),
]

embeddings = DeterministicFakeEmbedding(size=8)  # yours go here
retriever = InMemoryVectorStore.from_documents(DOCUMENTS, embeddings).as_retriever()
reader = RagPipelineRunnable(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000")
chain = {"question": RunnablePassthrough(), "documents": retriever} | reader

result = chain.invoke("When did the bridge open?")
print(f"{result['status']}: {result['text_output']}")
if result["document"]:
    _, start, end = result["source"]
    print(f"from {result['document'].metadata['file']}, characters {start} to {end}")
