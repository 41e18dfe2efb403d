# Lay over compose.yaml to serve TensorRT bundles: docker compose -f docker/compose.yaml -f docker/compose.gpu.yaml up
x-gpu: &gpu
  build:
    dockerfile: docker/Dockerfile.gpu
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  blue:
    <<: *gpu
    image: triton-rag-pipeline:gpu
  green:
    <<: *gpu
    image: triton-rag-pipeline:gpu-green
