"""Passages -> prompt, and answer -> citation."""
