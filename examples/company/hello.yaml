# Every cluster of the image gets these objects, and has the pod's image without a pull.
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello, namespace: acme}
spec:
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      runtimeClassName: crun
      containers:
        - name: hello
          image: docker.io/library/busybox:1.37
          command: [sleep, "86400"]
---
apiVersion: v1
kind: Namespace
metadata: {name: acme}
