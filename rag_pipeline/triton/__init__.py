"""Adapters that run inside Triton's Python backend."""
