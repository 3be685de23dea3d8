# shellcheck shell=bash
# A user who is not root publishes distro-base for two architectures, and other tools accept the result.

online() {
  apt_install skopeo
  # Unpacked, since installing it would register an interpreter with the kernel.
  suite_unpack trixie qemu-user
  conda_install crane
  as_nobody env --chdir "$WORK/nobody" nodesmith --quiet build distro-base --out image >digest
}

platforms() { skopeo inspect --tls-verify=false --raw "docker://$1" | jq -r '[.manifests[].platform | "\(.os)/\(.architecture)"] | sort | join(" ")'; }

# In a chroot, so that no library can come from the host.
on_arm64() { chroot arm64 /qemu-aarch64 "$@"; }

offline() {
  local image
  image=$REGISTRY/base@$(<digest)
  require "a user who is not root publishes both architectures in one run" prints "^$REGISTRY/base:test@$(<digest)\$" \
    as_nobody env --chdir "$WORK/nobody" nodesmith --quiet --locked publish distro-base --to "$REGISTRY/base" --tag test
  check "the index lists amd64 and arm64" equal "linux/amd64 linux/arm64" "$(platforms "$image")"
  check "crane validates it" prints '^PASS' crane validate --remote "$image"
  check "skopeo copies it" skopeo copy --all --src-tls-verify=false "docker://$image" oci:copy

  mkdir arm64
  crane export --platform linux/arm64 "$image" - | tar -x -C arm64
  cp "$TOOLS/trixie/qemu-user/usr/bin/qemu-aarch64" arm64/
  check "arm64's containerd runs under qemu-user" prints '^containerd .* v?[0-9]+\.[0-9]+' on_arm64 /usr/local/bin/containerd --version
  check "arm64's runc runs under qemu-user" prints '^runc version [0-9]' on_arm64 /usr/local/sbin/runc --version
  check "arm64's iptables runs under qemu-user" prints '^iptables v[0-9]' on_arm64 /usr/sbin/iptables-legacy --version
}
