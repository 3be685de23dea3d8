# shellcheck shell=bash
# The oldest kind that we test with boots the image too, here as an IPv6 cluster.

online() { prepare_distro; }

offline() {
  cat >cluster.yaml <<YAML
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {ipFamily: ipv6}
YAML
  KIND=kind-stable require "$(kind-stable --version) creates a cluster" create_cluster "$(distro_image)" --config cluster.yaml
  require "the node is Ready" within 180 nodes_are_ready 1
  check "every kube-system pod runs" within 180 system_pods_run 7
  make_probe_image
  require "it loads an image archive" kind-stable load image-archive "$SCRATCH/probe.tar"
  require "a pod runs" start_probe probe kind-control-plane
  check "the pod reaches a Service by its DNS name" reaches probe probe
}
