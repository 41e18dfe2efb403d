apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rag-pipeline
  annotations:
    argocd.argoproj.io/sync-wave: "2"  # after the bundle is verified
    # For a deliberate upgrade, the share of answers that must stay the same, such as "0.9".
    rag-pipeline/min-agreement: same-bits
    # For a new model, the points that it may lose, such as "1", on labelled questions under /questions.
    rag-pipeline/max-f1-loss: "off"
    rag-pipeline/questions: golden
spec:
  revisionHistoryLimit: 3
  progressDeadlineSeconds: 900
  progressDeadlineAbort: true
  selector:
    matchLabels:
      app.kubernetes.io/name: rag-pipeline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rag-pipeline
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      serviceAccountName: rag-pipeline
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would fill the RAG_PIPELINE_* variables that the server reads
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: pull
          image: triton-rag-pipeline
          command: [rag-pipeline, pull, $(STORE_URL), $(BUNDLE_ID), --out, /models]
          env:
            - name: STORE_URL
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/store-url']"}}
            - name: BUNDLE_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/bundle-id']"}}
          envFrom:  # only this container sees the store's credentials
            - secretRef: {name: rag-pipeline-store, optional: true}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
          resources: &resources
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}  # the server takes its thread count from this quota
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: verify  # as the hook does, so that the contract also holds without Argo CD
          image: triton-rag-pipeline
          command: [rag-pipeline, verify, /models, --contract, /contract/contract.toml]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: contract, mountPath: /contract, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          resources: *resources
          securityContext: *confined
      containers:
        - name: server
          image: triton-rag-pipeline
          command: [rag-pipeline, serve, --repository, /models, --host, 0.0.0.0,
                    --http-port, "8000", --grpc-port, "8001", --metrics-port, "8002"]
          env:  # without the Secret anyone may call, and a server that has an index refuses to start
            - name: RAG_PIPELINE_API_KEY
              valueFrom: {secretKeyRef: {name: rag-pipeline-key, key: api-key, optional: true}}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Triton stays "ready" after a model's process has died. But serve asks every model itself, and
          # exits when one is dead or stuck, so these need start no process.
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 3
          lifecycle:
            preStop:  # the server takes no work after SIGTERM, which must come after the proxies know
              sleep: {seconds: 30}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
          resources: *resources
          securityContext: *confined
      volumes:
        - {name: models, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: shared-memory  # tensors cross to the Python models here; the default of 64 MiB is too small
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
        - name: contract
          configMap: {name: rag-pipeline-contract}
