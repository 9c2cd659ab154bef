apiVersion: v1
kind: Service
metadata:
  name: monitor
  labels: {app.kubernetes.io/name: monitor, app.kubernetes.io/part-of: monitor}
spec:
  clusterIP: None
  # The page and the metrics matter most while Kafka is unreachable.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: monitor}
  ports:
    - {name: http, port: 9108, targetPort: http}
