"""What people touch.

Public: `Reader`, `rag_pipeline.client`, `rag_pipeline.langchain`, `rag_pipeline.haystack`, and the classes
that model.py files import.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rag_pipeline.reader import Reader

__all__ = ["Reader"]


def __getattr__(name: str) -> object:
    """Every command and every Triton model imports this package, and few of them need the engines."""
    if name != "Reader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rag_pipeline.reader import Reader

    return Reader
