apiVersion: v1
kind: Namespace
metadata:
  name: sidecar-workspaces
  labels:
    pod-security.kubernetes.io/enforce: privileged # to propagate a mount
