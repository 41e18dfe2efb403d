"""The `tensorrt` target. Only compiler.py touches TensorRT itself."""
