# What both strategies share. Deploy ../blue-green or ../canary; docs/kubernetes.md shows an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - rollout.yaml
  - services.yaml
  - service-account.yaml
  - scaling.yaml
  - gate.yaml
  - verify-hook.yaml
  - nightly.yaml

# A release is these two values, the image and the contract. Pods read the values through the downward API,
# so a new bundle id is a new pod template, and starts a rollout.
commonAnnotations:
  rag-pipeline/store-url: s3://your-bucket/bundles
  rag-pipeline/bundle-id: set-me-to-the-id-that-push-printed

configMapGenerator:
  - name: rag-pipeline-contract
    files:
      - contract.toml
    options:
      annotations:  # Argo CD creates it ahead of the hook that reads it
        argocd.argoproj.io/hook: PreSync
        argocd.argoproj.io/sync-wave: "-1"

configurations:
  - rollout-fields.yaml
