# Two servers side by side, and Prometheus watching both. See docs/deploying.md.
name: rag-pipeline

x-server: &server
  image: triton-rag-pipeline
  pull_policy: build  # the name is ours only on this machine
  build:
    context: ..
    dockerfile: docker/Dockerfile.cpu
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  shm_size: 1gb  # Triton's Python models pass tensors through it
  read_only: true
  tmpfs: ["/tmp:exec"]
  environment:
    HOME: /tmp
    # The key comes from the file that this variable names on the host, or else from the host's own variable.
    RAG_PIPELINE_API_KEY_FILE: ${RAG_PIPELINE_API_KEY_FILE:+/run/secrets/api_key}
    RAG_PIPELINE_API_KEY:
  secrets: [api_key]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

secrets:
  api_key:
    file: ${RAG_PIPELINE_API_KEY_FILE:-/dev/null}

services:
  blue:
    <<: *server
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    volumes:
      - type: bind
        source: ${BLUE_REPOSITORY:-../model_repository}
        target: /models
        read_only: true

  green:
    <<: *server
    image: triton-rag-pipeline:green
    ports: ["127.0.0.1:8100:8000", "127.0.0.1:8101:8001"]
    volumes:
      - type: bind
        source: ${GREEN_REPOSITORY:-../model_repository}
        target: /models
        read_only: true

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/monitoring/alerts.yml:ro
