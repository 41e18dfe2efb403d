"""The pipeline behind a LlamaIndex retriever. Usage: python examples/with_llama_index.py [URL]"""

import sys

from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import TextNode

from rag_pipeline.llama_index import RagPipelineSynthesizer

NODES = [
    TextNode(text="Green tea and black tea come from the same plant.", metadata={"file": "tea.md"}),
    TextNode(
        text="The Øresund Bridge ends near Malmö. It opened in July 2000.", metadata={"file": "bridge.md"}
    ),
]

index = VectorStoreIndex(NODES, embed_model=MockEmbedding(embed_dim=8))  # your embeddings go here
synthesizer = RagPipelineSynthesizer(sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000")
engine = RetrieverQueryEngine(index.as_retriever(), synthesizer)

response = engine.query("When did the bridge open?")
outputs = response.metadata["rag"]
print(f"{outputs['status']}: {response}")
if outputs["node_id"]:
    _, start, end = outputs["source"]
    print(f"from {response.metadata[outputs['node_id']]['file']}, characters {start} to {end}")
