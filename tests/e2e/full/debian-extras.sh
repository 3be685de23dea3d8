# shellcheck shell=bash
# Twenty packages that people add end up as real dpkg would install them, at build time or on the first boot.

# shellcheck source=tests/e2e/quick/debian/oracle.sh
source "$PROJECT/tests/e2e/quick/debian/oracle.sh"

PACKAGES=(bind9-dnsutils crun cryptsetup-bin htop ipset iputils-ping ipvsadm less lighttpd lvm2 netcat-openbsd
  openssh-server python3 rsync socat strace sudo tcpdump vim-tiny wireguard-tools)

# all_are_installed COMMAND...: the command runs a program in the image.
all_are_installed() {
  # shellcheck disable=SC2016 # dpkg expands this
  equal "${#PACKAGES[@]}" "$("$@" dpkg-query --show --showformat '${Status}\n' "${PACKAGES[@]}" | grep -c 'ok installed')"
  never_prints . "$@" dpkg --audit
}

# The recipe replaces a configuration file and an ordinary file of a package that waits.
recipe_files_are_kept() {
  equal "# acme" "$("$@" cat /etc/logrotate.d/lighttpd)"
  equal "# acme" "$("$@" cat /usr/share/lighttpd/use-ipv6.pl | tail -n 1)"
}

online() {
  apt_install jq mmdebstrap
  cat >nodesmith.toml <<TOML
extends = "distro-base"
platforms = ["host"]
base.packages = [$(printf '"%s",' "${PACKAGES[@]}")]
systemd.mask = ["lighttpd-maint.timer", "lvm2-monitor.service"]
files = [
  { path = "/etc/logrotate.d/lighttpd", content = "# acme\n" },
  { path = "/usr/share/lighttpd/use-ipv6.pl", content = "#!/bin/sh\n# acme\n", mode = "0755" },
  # As in kind's own base image, where multi-user.target waits for containerd.
  { path = "/etc/systemd/system/containerd.service.d/10-default.conf", content = "[Unit]\nDefaultDependencies=yes\n" },
]
TOML
  require "the build names a package that waits for dpkg" \
    prints '^warning: unmodelled-package: [^ ]*lighttpd' nodesmith build --out image
  unpack_image image root
  check "plain packages need no first boot" inside root sh -ec 'python3 -c "import ssl"; strace -V; less -V; pager -V; socat -V'
  check "the image holds no host key" never_prints . find root/etc -name 'ssh_host_*'

  require "dpkg installs the rest offline" unshare --net bash -c "$(declare -f inside); inside root /usr/lib/nodesmith/install-packages"
  require "mmdebstrap installs the same packages" make_oracle root oracle
  check "every difference from mmdebstrap's tree is listed" has_only_listed_differences root oracle \
    "$PROJECT"/tests/e2e/{quick/debian,full/debian-extras}/differences
}

on_node() { docker exec node "$@"; }

offline() {
  start_node node "$(nodesmith --quiet --locked publish --to "$REGISTRY/extras" --tag test)"
  require "the node boots" within 120 has_booted node
  require "CRI comes up" within 300 cri_is_up node
  started() { on_node systemctl show --value --property "$2TimestampMonotonic" "$1"; }
  check "multi-user.target did not wait for the packages" \
    test "$(started multi-user.target ActiveEnter)" -lt "$(started nodesmith-packages.service ActiveEnter)"
  check "containerd did" test "$(started nodesmith-packages.service ActiveEnter)" -le "$(started containerd.service InactiveExit)"
  check "all twenty are installed" all_are_installed on_node
  check "the recipe's files are kept" recipe_files_are_kept on_node
  check "the recipe's mask is kept" prints '^masked$' on_node systemctl show --value --property LoadState lighttpd-maint.timer
  check "its service starts after the installation" within 60 on_node systemctl is-active lighttpd.service
  check "sshd starts, with keys made at boot" within 60 on_node systemctl is-active ssh.service
  check "services may start again" on_node test ! -e /usr/sbin/policy-rc.d

  docker restart node >/dev/null
  require "CRI comes up after a restart" within 120 cri_is_up node
  check "nothing is installed twice" prints '^no$' on_node systemctl show --value --property ConditionResult nodesmith-packages.service
}
