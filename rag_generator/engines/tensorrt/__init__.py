"""The engine that calls TensorRT plans, and what it needs of the GPU and the server."""
