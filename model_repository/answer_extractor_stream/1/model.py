try:
    from rag_pipeline.triton.extractor_model import StreamExtractorModel
except ImportError as error:
    raise ImportError(
        f"{error}. Install rag-pipeline into the Python of this tritonserver, from its checkout: "
        "pip install -r requirements/serving.txt && pip install --no-deps . (see docs/deploying.md)"
    ) from None


class TritonPythonModel(StreamExtractorModel):
    pass
