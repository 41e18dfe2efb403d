"""Holds each INT8 component, and the answers of all together, to FP32."""
