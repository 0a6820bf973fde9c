apiVersion: batch/v1
kind: CronJob
metadata:
  name: bqpolicy-drift
spec:
  schedule: 17 6 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Drift fails the job, and another try would only repeat the alert.
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: bqpolicy
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65533
            fsGroup: 65533
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - name: git-sync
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
              args: [drift, --policies=/git/current/policies]
              envFrom:
                - secretRef: {name: bqpolicy-webhook, optional: true}
              volumeMounts:
                - {name: git, mountPath: /git, readOnly: true}
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 1Gi}
              securityContext: *confined
          volumes:
            - {name: git, emptyDir: {}}
            - {name: tmp, emptyDir: {}}
