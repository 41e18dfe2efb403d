"""Keeps Haystack and LangChain from calling home."""

import os


def turn_telemetry_off():
    """For this process and its children. Haystack reads its variable once, when it is imported."""
    os.environ.update(
        HAYSTACK_TELEMETRY_ENABLED="False", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false"
    )
