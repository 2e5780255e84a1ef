# One user's gVisor pod, with their volume at /data. An application makes one like it for each user.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: workspaces
resources:
  - runtime-class.yaml # leave out if the cluster has one named gvisor
  - namespace.yaml
  - pod.yaml
