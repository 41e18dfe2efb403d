"""Checkpoint -> bundle: graphs, calibration, INT8, TensorRT plans and the accuracy gate. Internal."""
