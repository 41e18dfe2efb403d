# Where Argo's and Traefik's kinds hold the things that Kustomize rewrites.
commonAnnotations:
  - {kind: Rollout, path: spec/template/metadata/annotations, create: true}

commonLabels:
  - {kind: Rollout, path: spec/selector/matchLabels, create: true}
  - {kind: Rollout, path: spec/template/metadata/labels, create: true}

templateLabels:
  - {kind: Rollout, path: spec/template/metadata/labels, create: true}

nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {kind: Rollout, path: spec/template/spec/volumes/configMap/name}
      - {kind: AnalysisTemplate, path: spec/metrics/provider/job/spec/template/spec/volumes/configMap/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {kind: Rollout, path: spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: Rollout, path: spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - kind: AnalysisTemplate
        path: spec/metrics/provider/job/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name
      - kind: AnalysisTemplate
        path: spec/metrics/provider/job/spec/template/spec/containers/env/valueFrom/secretKeyRef/name
      - {kind: Rollout, path: spec/template/spec/imagePullSecrets/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {kind: Rollout, path: spec/template/spec/serviceAccountName}
  - kind: Service
    version: v1
    fieldSpecs:
      - {kind: Rollout, path: spec/strategy/blueGreen/activeService}
      - {kind: Rollout, path: spec/strategy/blueGreen/previewService}
      - {kind: Rollout, path: spec/strategy/canary/stableService}
      - {kind: Rollout, path: spec/strategy/canary/canaryService}
      - {kind: TraefikService, path: spec/weighted/services/name}
      - {kind: AnalysisTemplate, path: spec/args/value}
      - {kind: CronJob, path: spec/jobTemplate/spec/template/spec/containers/env/value}
  - kind: TraefikService
    fieldSpecs:
      - {kind: Rollout, path: spec/strategy/canary/trafficRouting/traefik/weightedTraefikServiceName}
      - {kind: IngressRoute, path: spec/routes/services/name}
  - kind: AnalysisTemplate
    fieldSpecs:
      - {kind: Rollout, path: spec/strategy/blueGreen/prePromotionAnalysis/templates/templateName}
      - {kind: Rollout, path: spec/strategy/canary/steps/analysis/templates/templateName}
  - kind: Rollout
    fieldSpecs:
      - {kind: HorizontalPodAutoscaler, path: spec/scaleTargetRef/name}
