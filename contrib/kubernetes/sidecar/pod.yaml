apiVersion: v1
kind: Pod
metadata:
  name: user-42
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  # Shared by the workload's shutdown and the commit after it, so well above --timeout.
  terminationGracePeriodSeconds: 180
  initContainers:
    # The mount goes one level down: a dead mount on the emptyDir itself would keep the sidecar from
    # restarting. The bare directory is root's, so the workload cannot write there by mistake.
    - name: mountpoint
      image: berthfs
      command: [mkdir, -p, /volume/data]
      volumeMounts:
        - {name: volume, mountPath: /volume}
    - name: berthfs
      image: berthfs
      restartPolicy: Always # a native sidecar: it gets SIGTERM only once the workload has exited
      command:
        - berthfs
        - mount
        - --foreground
        - s3://BUCKET/users/sidecar-workspaces/user-42
        - /volume/data
        - --cache-dir=/cache/volume
        - --timeout=60s
        - --lock-wait=90s
        - --commit-interval=1m
        - --allow-other
        - --owner=1000:1000
        - --accept=uploads
        - --new-folder=uploads
        - --new-folder=artifacts
        - --new-folder=tmp
        - --new-expire=tmp=30d
        - --log-format=json
      envFrom:
        - secretRef: {name: berthfs-environment}
      securityContext: {privileged: true}
      startupProbe: # holds the workload back until the mount works
        exec: {command: [berthfs, health, /volume/data]}
        periodSeconds: 1
        timeoutSeconds: 10
        failureThreshold: 180
      resources:
        requests: {cpu: 100m, memory: 128Mi}
      volumeMounts:
        - {name: volume, mountPath: /volume, mountPropagation: Bidirectional}
        - {name: cache, mountPath: /cache}
  containers:
    - name: workload
      image: docker.io/library/debian:12-slim
      command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
      workingDir: /data
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      livenessProbe: # only a restarted container sees the mount of a restarted sidecar
        exec: {command: [stat, --file-system, /data]}
        timeoutSeconds: 10
      volumeMounts:
        - {name: volume, mountPath: /data, subPath: data}
  volumes:
    - {name: volume, emptyDir: {}}
    - {name: cache, emptyDir: {}}
