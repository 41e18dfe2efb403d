# Before Argo CD changes the Rollout: the bundle is in the store, is whole, and has this environment's contract.
apiVersion: batch/v1
kind: Job
metadata:
  name: rag-pipeline-verify
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "1"  # Secrets and the service account, in wave 0, come first
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: rag-pipeline
      automountServiceAccountToken: false
      enableServiceLinks: false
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
          envFrom:
            - secretRef: {name: rag-pipeline-store, optional: true}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
          resources: &resources
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: verify
          image: triton-rag-pipeline
          command: [rag-pipeline, verify, /models, --contract, /contract/contract.toml]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: contract, mountPath: /contract, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          resources: *resources
          securityContext: *confined
      volumes:
        - {name: models, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: contract
          configMap: {name: rag-pipeline-contract}
