"""What people touch. Only `rag_pipeline.client` and the classes that model.py files import are public."""
