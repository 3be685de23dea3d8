# kind insists on an object here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesmith-no-network
  namespace: kube-system
data:
  note: This node image has no pod network. Nodes become Ready once you install one.
