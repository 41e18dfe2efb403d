"""The `rag-pipeline` command."""
