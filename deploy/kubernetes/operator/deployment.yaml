apiVersion: apps/v1
kind: Deployment
metadata:
  name: bqpolicy
spec:
  # Two operators on different commits would undo each other's writes.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: bqpolicy
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: bqpolicy
      # On SIGTERM the writes under way are finished and read back.
      terminationGracePeriodSeconds: 150
      securityContext:
        runAsNonRoot: true
        runAsUser: 65533
        fsGroup: 65533
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - &git-sync
          name: git-clone
          image: git-sync
          args: [--one-time]
          envFrom:
            - configMapRef: {name: bqpolicy-git}
            - secretRef: {name: bqpolicy-git-login, optional: true}
          volumeMounts:
            - {name: git, mountPath: /git}
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: bqpolicy
          image: bqpolicy
          args:
            - watch
            - --policies=/git/current/policies
            - --interval=10m
            - --listen=0.0.0.0:9464
            # To heal safe drift, add --apply and act as the apply account.
          envFrom:
            - secretRef: {name: bqpolicy-webhook, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          volumeMounts:
            - {name: git, mountPath: /git, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext: *confined
        # A failed sync ends this container, so stale policies show as a pod that is not ready.
        - <<: *git-sync
          name: git-sync
          args: [--max-failures=5]
      volumes:
        - {name: git, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
