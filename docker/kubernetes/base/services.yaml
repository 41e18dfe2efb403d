# Argo Rollouts narrows each selector to one revision.
apiVersion: v1
kind: Service
metadata:
  name: rag-pipeline  # blue: the revision that users reach
spec:
  selector:
    app.kubernetes.io/name: rag-pipeline
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: v1
kind: Service
metadata:
  name: rag-pipeline-next  # green: the revision at the gate
spec:
  selector:
    app.kubernetes.io/name: rag-pipeline
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
