# Without this file kind would install a storage class that no provisioner serves.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesmith-no-storage
  namespace: kube-system
data:
  note: This node image has no storage provisioner.
