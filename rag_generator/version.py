"""This product's own version, as installed."""

from importlib.metadata import version

DISTRIBUTION = "triton-rag-pipeline"
PRODUCT_VERSION = version(DISTRIBUTION)
