apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rag-pipeline
spec:
  strategy:
    blueGreen:
      activeService: rag-pipeline
      previewService: rag-pipeline-next
      previewReplicaCount: 2  # fixed, so that the autoscaler cannot resize green during the gate
      # Argo skips the gate for a revision that is waiting to be scaled down, even one that never passed.
      # With these two, none waits. The pods' preStop gives the proxies their time.
      scaleDownDelayRevisionLimit: 0  # not scaleDownDelaySeconds: 0, with which old pods would stay for ever
      abortScaleDownDelaySeconds: 0  # a green that failed stays up, with no traffic, until the next change
      prePromotionAnalysis:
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
