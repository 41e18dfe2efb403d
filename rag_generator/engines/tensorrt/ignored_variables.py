"""Environment variables that guides recommend for TensorRT, and that its open sources never read."""

from collections.abc import Mapping

# Variable -> what does that job here.
REMEDIES = {
    "TRT_ALLOW_GPU_FALLBACK": "Nothing falls back here: the build fails if an INT8 product runs in float.",
    "TRT_TIMING_CACHE_FILE": "Give the cache to the builder: rag-pipeline build --timing-cache FILE.",
    "TRT_FORCE_DETERMINISTIC": (
        "Serve one bundle everywhere (rag-pipeline push, pull), and set RAG_PIPELINE_REQUIRE_SAME_BITS=true."
    ),
    "TRT_FORCE_TENSORRT_GPU_ARCH": (
        "Build on the kind of GPU that will serve; a bundle refuses to load on another architecture."
    ),
    "TRT_LOGGING_LEVEL": "Use RAG_PIPELINE_LOG_LEVEL, or tritonserver --log-verbose=1 for TensorRT's log.",
}


def ignored_variable_warnings(environ: Mapping[str, str]) -> list[str]:
    return [
        f"{name} is set, but does nothing. {remedy}" for name, remedy in REMEDIES.items() if name in environ
    ]
