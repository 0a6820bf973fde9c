apiVersion: v1
kind: Namespace
metadata:
  name: bqpolicy
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bqpolicy
automountServiceAccountToken: false
