apiVersion: v1
kind: Service
metadata:
  name: bqpolicy
  labels:
    app.kubernetes.io/name: bqpolicy
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9464"
spec:
  # The metrics matter most while invalid policies keep the pod from being ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: bqpolicy
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
