# Where Argo's kinds hold the things that Kustomize rewrites.
commonAnnotations:
  - kind: Rollout
    path: spec/template/metadata/annotations
    create: true

nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - kind: Rollout
        path: spec/template/spec/volumes/configMap/name
