apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rag-pipeline
  annotations:
    # For a deliberate upgrade, the share of answers that must stay the same, such as "0.9".
    rag-pipeline/min-agreement: same-bits
spec:
  strategy:
    canary:
      stableService: rag-pipeline
      canaryService: rag-pipeline-next
      trafficRouting:
        traefik: {weightedTraefikServiceName: rag-pipeline}
      steps:
        - setCanaryScale: {weight: 10}  # pods, but no traffic yet
        - analysis:
            templates:
              - templateName: rag-pipeline-gate
            args:
              - name: bundle-id
                valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/bundle-id']"}}
              - name: min-agreement
                valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/min-agreement']"}}
        - setWeight: 10
        - setCanaryScale: {matchTrafficWeight: true}
        - pause: {duration: 10m}
        - setWeight: 50
        - pause: {duration: 10m}
