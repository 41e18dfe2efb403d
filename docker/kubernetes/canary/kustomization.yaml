# Traffic moves in steps, after the gate. Needs Argo Rollouts and Traefik 3: without a router that
# sets weights, green's pods would share the traffic from the moment they were ready.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - routing.yaml
patches:
  - path: strategy.yaml
