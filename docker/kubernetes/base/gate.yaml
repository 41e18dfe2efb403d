# The analysis that green must pass before it gets any traffic. Any exit status but 0 aborts the rollout.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: rag-pipeline-gate
spec:
  args:
    - name: bundle-id
    - name: min-agreement
    - {name: max-f1-loss, value: "off"}
    - {name: questions, value: golden}
    # The Services' names stand alone, so that Kustomize can rename them.
    - {name: blue, value: rag-pipeline}
    - {name: green, value: rag-pipeline-next}
  metrics:
    - name: compare
      count: 1
      failureLimit: 0
      inconclusiveLimit: 0
      consecutiveErrorLimit: 0
      provider:
        job:
          spec:
            backoffLimit: 0
            activeDeadlineSeconds: 900
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                enableServiceLinks: false
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  seccompProfile: {type: RuntimeDefault}
                initContainers:
                  # If green's Service still led to the old bundle, compare would find twins and pass.
                  - name: check
                    image: triton-rag-pipeline
                    command: [rag-pipeline, check, "http://{{args.green}}:8000", --bundle, "{{args.bundle-id}}"]
                    env:
                      - name: RAG_PIPELINE_API_KEY
                        valueFrom: {secretKeyRef: {name: rag-pipeline-key, key: api-key, optional: true}}
                    resources: &resources
                      requests: {cpu: 250m, memory: 256Mi}
                      limits: {memory: 1Gi}
                    securityContext: &confined
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
                containers:
                  - name: compare
                    image: triton-rag-pipeline
                    command: [rag-pipeline, compare, "http://{{args.blue}}:8000", "http://{{args.green}}:8000",
                              --min-agreement, "{{args.min-agreement}}", --max-f1-loss, "{{args.max-f1-loss}}",
                              --input, "{{args.questions}}"]
                    env:
                      - name: RAG_PIPELINE_API_KEY
                        valueFrom: {secretKeyRef: {name: rag-pipeline-key, key: api-key, optional: true}}
                    volumeMounts:
                      - {name: questions, mountPath: /questions, readOnly: true}
                      - {name: tmp, mountPath: /tmp}
                    resources: *resources
                    securityContext: *confined
                volumes:
                  - name: questions
                    configMap: {name: rag-pipeline-questions, optional: true}
                  - {name: tmp, emptyDir: {}}
