# Holds the serving replicas to their golden results, and to the bundle that was last deployed.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rag-pipeline-golden
  annotations:
    argocd.argoproj.io/sync-wave: "2"  # after the bundle is verified
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 7
  jobTemplate:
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
          containers:
            - name: check
              image: triton-rag-pipeline
              command: [rag-pipeline, check, "http://$(SERVICE):8000", --bundle, $(BUNDLE_ID)]
              env:
                - {name: SERVICE, value: rag-pipeline}
                - name: BUNDLE_ID
                  valueFrom: {fieldRef: {fieldPath: "metadata.annotations['rag-pipeline/bundle-id']"}}
                - name: RAG_PIPELINE_API_KEY
                  valueFrom: {secretKeyRef: {name: rag-pipeline-key, key: api-key, optional: true}}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
