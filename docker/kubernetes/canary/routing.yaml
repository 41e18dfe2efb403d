apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata:
  name: rag-pipeline
  annotations:
    argocd.argoproj.io/sync-wave: "2"  # after the bundle is verified
spec:
  weighted:
    # Argo Rollouts moves these. They are written out because Traefik reads missing weights as equal,
    # so applying this file again would send half the traffic to a green that has not passed.
    services:
      - {name: rag-pipeline, port: 8000, weight: 100}
      - {name: rag-pipeline-next, port: 8000, weight: 0}
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata:
  name: rag-pipeline
  annotations:
    argocd.argoproj.io/sync-wave: "2"  # after the bundle is verified
spec:
  entryPoints: [web]
  routes:
    # Only the ensembles: Triton's other routes manage the server, and have no authentication.
    - kind: Rule
      match: Host(`rag-pipeline.internal`) && PathRegexp(`^/v2/models/rag_pipeline(_stream)?/(infer|generate|generate_stream)$`)
      services:
        - {name: rag-pipeline, kind: TraefikService}
