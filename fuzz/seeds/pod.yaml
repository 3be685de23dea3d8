# would you kindly template this file
kind: Pod
spec: &a
  containers:
  - image: a/b:1
    command: [/bin/a]
    args: ["{{ .PodSubnet }}"]
{{- if .X }}
b: *a
---
data:
  pod.yaml: |
    initContainers: [{image: c}]
