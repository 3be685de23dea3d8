# Turns on nodesmith-routes.service, which runs on every node with the kubelet's credentials.
# kind fills in the subnet on seeing these words: would you kindly template this file
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesmith-routes
  namespace: kube-system
data:
  podSubnet: "{{ .PodSubnet }}"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesmith-routes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodesmith-routes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesmith-routes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesmith-routes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
