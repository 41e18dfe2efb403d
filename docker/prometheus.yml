global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - monitoring/alerts.yml

scrape_configs:
  - job_name: rag-pipeline
    static_configs:
      - targets: ["blue:8002"]
        labels: {slot: blue}
      - targets: ["green:8002"]
        labels: {slot: green}
