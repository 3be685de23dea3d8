apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking: {disableDefaultCNI: true, ipFamily: dual, podSubnet: "10.0.0.0/16,fd00::/56"}
nodes:
- extraMounts: [{hostPath: /a, containerPath: /var/run}]
  extraPortMappings: [{containerPort: 80, hostPort: 8080, protocol: TCP}]
  kubeadmConfigPatchesJSON6902: [{group: kubeadm.k8s.io, version: v1beta3, kind: InitConfiguration}]
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  apiServer: {extraArgs: [{name: v}]}
containerdConfigPatches:
- |
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."a.test"]
  endpoint = ["b"]
containerdConfigPatchesJSON6902:
- |
  [{"op": "add", "path": "/a~1b", "value": [1]},
   {"op": "copy", "from": "/a~1b", "path": "/a~1b/-"},
   {"op": "move", "from": "/a~1b/0", "path": "/c"},
   {"op": "replace", "path": "/version", "value": 3}]
