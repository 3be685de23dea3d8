# shellcheck shell=bash
# kind's own builder accepts a base image of ours.

online() { prepare_kind_built; }

offline() {
  require "kind build node-image accepts the base" kind_built_image
  require "kind creates a cluster from what it built" create_cluster "$(kind_built_image)"
  check "the images that kind put in the node outlast our first boot" \
    prints "^registry.k8s.io/kube-apiserver:$KUBERNETES\$" docker exec kind-control-plane ctr --namespace k8s.io images list --quiet
  # kindnetd is a stand-in, so the node never becomes Ready, and only the pods on the host's network run.
  check "kube-proxy runs" within 120 prints ' 1/1 +Running' kubectl get pods --namespace kube-system --selector k8s-app=kube-proxy
}
