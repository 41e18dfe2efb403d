"""ONNX graphs written straight from a checkpoint's weights."""
