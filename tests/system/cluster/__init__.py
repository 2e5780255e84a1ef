"""The parts of a Kubernetes cluster that can run on one machine without a kubelet."""
