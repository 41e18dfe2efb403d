"""The `cpu` target's engine."""

from generator.engines.cpu_graphs import GraphEngine as CpuEngine

__all__ = ["CpuEngine"]
