"""What clients of `serve` connect to. Triton listens on loopback behind it."""
