"""Measurements, each against a peer or a baseline in the same run. docs/performance.md has the results."""
