try:
    from rag_pipeline.triton.stream_model import StreamModel
except ImportError as error:
    raise ImportError(
        f"{error}. Install rag-pipeline into the Python of this tritonserver, from its checkout: "
        "pip install -r requirements/serving.txt && pip install --no-deps . (see docs/deploying.md)"
    ) from None


class TritonPythonModel(StreamModel):
    pass
