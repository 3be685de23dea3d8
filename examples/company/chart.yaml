# Stands for the output of `helm template shop ./shop`. Its images are preloaded, and its objects are not applied.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - {name: web, image: "nginx:1.29"}
        - {name: cache, image: "redis:8.2"}
