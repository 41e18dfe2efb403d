apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rag-pipeline
  annotations:
    # For a deliberate upgrade, the share of answers that must stay the same, such as "0.9".
    rag-pipeline/min-agreement: same-bits
spec:
  strategy:
    blueGreen:
      activeService: rag-pipeline
      previewService: rag-pipeline-next
      scaleDownDelaySeconds: 300  # blue stays up this long, for open connections and a quick way back
      prePromotionAnalysis:
        templates:
          - templateName: rag-pipeline-gate
        args:
          - name: bundle-id
            valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/bundle-id']"}}
          - name: min-agreement
            valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/min-agreement']"}}
