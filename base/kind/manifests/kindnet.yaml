# kind fills in the subnet on seeing these words: would you kindly template this file
# It adds CONTROL_PLANE_ENDPOINT to the first container on seeing these: would you kindly patch this file
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kindnet
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kindnet
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kindnet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kindnet}
subjects:
  - {kind: ServiceAccount, name: kindnet, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kindnet
  namespace: kube-system
  labels: {app: kindnet, k8s-app: kindnet, tier: node}
spec:
  selector:
    matchLabels: {app: kindnet}
  template:
    metadata:
      labels: {app: kindnet, k8s-app: kindnet, tier: node}
    spec:
      serviceAccountName: kindnet
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: kindnet-cni
          image: "@kindnetd@"
          env:
            - name: POD_SUBNET
              value: "{{ .PodSubnet }}"
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          securityContext:
            capabilities:
              add: [NET_ADMIN, NET_RAW]
          resources:
            requests: {cpu: 100m, memory: 50Mi}
          volumeMounts:
            - {name: cni-config, mountPath: /etc/cni/net.d}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            - {name: nri, mountPath: /var/run/nri}
      volumes:
        - name: cni-config
          hostPath: {path: /etc/cni/net.d}
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
        - name: modules
          hostPath: {path: /lib/modules}
        - name: nri
          hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
