# The identity of the pods that pull from the store. Annotate it for your cloud's workload identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rag-pipeline
automountServiceAccountToken: false
