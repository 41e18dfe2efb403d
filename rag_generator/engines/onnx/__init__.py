"""The `cpu` target's files, and the engine that runs their graphs on ONNX Runtime."""
