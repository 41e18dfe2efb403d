apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rag-pipeline
spec:
  strategy:
    canary:
      stableService: rag-pipeline
      canaryService: rag-pipeline-next
      # Argo skips the gate for a revision that is waiting to be scaled down, even one that never passed.
      # With these two, none waits. The pods' preStop gives the proxies their time.
      scaleDownDelayRevisionLimit: 0  # not scaleDownDelaySeconds: 0, with which old pods would stay for ever
      abortScaleDownDelaySeconds: 0  # a green that failed stays up, with no traffic, until the next change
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
              - name: max-f1-loss
                valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/max-f1-loss']"}}
              - name: questions
                valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/questions']"}}
        - setWeight: 10
        - setCanaryScale: {matchTrafficWeight: true}
        - pause: {duration: 10m}
        - setWeight: 50
        - pause: {duration: 10m}
