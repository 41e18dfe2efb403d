"""Starts, watches and stops a tritonserver."""

from rag_pipeline.launcher.server import Server

__all__ = ["Server"]
