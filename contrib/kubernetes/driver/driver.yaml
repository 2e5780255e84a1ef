# Answers the kubelet. It holds no credentials and no mounts, and may be replaced at any time.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berthfs-driver
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berthfs-driver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berthfs-driver}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: driver
          image: berthfs
          command: [berthfs-csi, driver, --prefix=$(PREFIX), --node=$(NODE), --log-format=json]
          env:
            - name: PREFIX
              valueFrom: {configMapKeyRef: {name: berthfs-store, key: prefix}}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext: {privileged: true}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: plugin, mountPath: /csi}
            - {name: keeper, mountPath: /run/berthfs-csi}
            - {name: state, mountPath: /var/lib/berthfs-csi}
            - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.13.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/csi.berthfs/csi.sock
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          volumeMounts:
            - {name: plugin, mountPath: /csi}
            - {name: registration, mountPath: /registration}
      volumes:
        - name: plugin
          hostPath: {path: /var/lib/kubelet/plugins/csi.berthfs, type: DirectoryOrCreate}
        - name: registration
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: keeper
          hostPath: {path: /run/berthfs-csi, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/berthfs-csi, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/lib/kubelet/pods, type: Directory}
