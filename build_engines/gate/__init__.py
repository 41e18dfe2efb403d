"""Holds each INT8 component to its FP32 self."""
