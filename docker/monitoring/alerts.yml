# Prometheus rules. Severity `page` wakes someone; `ticket` can wait. docs/monitoring.md says what to do.
# The requests of `check`, `compare` and probes are in none of these series.
groups:
  - name: rag-pipeline
    rules:
      - alert: AnswerExtractionFailing
        # With fewer than five failures, one odd question on a quiet night would be above 1%.
        expr: |
          (
            sum by (namespace, job) (rate(answer_extraction_failure_total[5m]))
            /
            (
              sum by (namespace, job) (rate(answer_extraction_failure_total[5m]))
              + sum by (namespace, job) (rate(answer_extraction_success_total[5m]))
            )
          ) > 0.01
          and sum by (namespace, job) (increase(answer_extraction_failure_total[5m])) >= 5
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers were guessed, cut off or empty over 5 minutes"
          description: answer_extraction_results_total shows the status and method. Run `rag-pipeline check`.

      - alert: AnswerLatencyHigh
        # Under 20 answers, the 95th percentile is just the slowest one.
        # A bundle with a reranker, such as the default one, is allowed 2 s, and any other 200 ms.
        expr: |
          (
            histogram_quantile(0.95, sum by (namespace, job, le) (rate(rag_request_duration_seconds_bucket[5m]))) > 2
            or (
              histogram_quantile(0.95, sum by (namespace, job, le) (rate(rag_request_duration_seconds_bucket[5m]))) > 0.2
              unless on (namespace, job) rag_bundle_info{reranker!=""} > 0
            )
          )
          and sum by (namespace, job) (increase(rag_request_duration_seconds_count[5m])) >= 20
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "The 95th percentile of latency is {{ $value | humanizeDuration }}"
          description: Add replicas, or see whether prompts have grown or beam fallbacks have risen.

      - alert: ReplicasDisagree
        # A planned upgrade changes the bundle, the product version or Argo's revision, so it forms its own group.
        expr: |
          count by (namespace, job, bundle_id, version, rollouts_pod_template_hash) (
            count by (namespace, job, bundle_id, version, rollouts_pod_template_hash, golden_digest) (rag_bundle_info > 0)
          ) > 1
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "Replicas of bundle {{ $labels.bundle_id }} compute {{ $value }} different sets of golden logits"
          description: Pick two with different golden_digest labels; `rag-pipeline compare` names the cause.

      - alert: UpgradeLeftUnfinished
        expr: |
          count by (namespace, job, bundle_id) (
            count by (namespace, job, bundle_id, golden_digest) (rag_bundle_info > 0)
          ) > 1
        for: 2h
        labels:
          severity: ticket
        annotations:
          summary: "Bundle {{ $labels.bundle_id }} has given different bits on different replicas for 2 hours"
          description: Finish the rollout, or roll it back.

      - alert: NonFiniteLogits
        expr: sum by (namespace, job, instance) (increase(rag_non_finite_logits_total[5m])) > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} computed a NaN or infinite logit"
          description: Those requests failed, and the log has their ids. Run `rag-pipeline check` on this replica.
