# All traffic moves at once, after the gate. Needs only Argo Rollouts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: strategy.yaml
