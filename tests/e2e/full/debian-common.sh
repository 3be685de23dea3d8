# shellcheck shell=bash
# Common packages are installed at build time, and as real dpkg would install them. Nothing here is booted: several of
# them would act on the host's clock or disks.

# shellcheck source=tests/e2e/quick/debian/oracle.sh
source "$PROJECT/tests/e2e/quick/debian/oracle.sh"

ON_NODES=(acl at chrony cifs-utils dbus dnsmasq-base git haproxy iperf3 lvm2 openssh-server rsyslog sudo tcpdump tmux
  uuid-runtime vim vim-tiny xfsprogs zsh)

# build_with NAME PACKAGE...: the image is the layout NAME, and its files are in NAME.root.
build_with() {
  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' "base.packages = [$(printf '"%s",' "${@:2}")]" >"$1.toml"
  nodesmith --verbose build "$1.toml" --out "$1" 2>"$1.log" || { tail "$1.log" && false; }
  unpack_image "$1" "$1.root"
}

waiting_in() { find "$1.root/usr/share/nodesmith" -name '*.deb' -printf '%f\n' | sed 's/\.deb$//' | sort; }

nine_in_ten_are_installed() {
  grep 'needs dpkg' priority.log || true
  (($(wc -l <priority.names) > 50))
  (($(waiting_in priority | grep -cxFf priority.names) * 10 <= $(wc -l <priority.names)))
}

matches_dpkg() {
  make_oracle "$1.root" "$1.oracle"
  has_only_listed_differences "$1.root" "$1.oracle" "$PROJECT"/tests/e2e/{quick/debian,full/debian-common}/differences
  never_prints . inside "$1.root" sh -c 'dpkg --audit && pwck --quiet --read-only && grpck --read-only'
}

online() {
  local priority
  apt_install jq mmdebstrap
  require "twenty packages that people put on nodes build" build_with nodes "${ON_NODES[@]}"
  check "none of them waits for the first boot" never_prints . waiting_in nodes
  check "the image holds no host key" never_prints . find nodes.root/etc -name 'ssh_host_*'
  check "every difference from mmdebstrap's tree is listed" matches_dpkg nodes

  # shellcheck disable=SC2016 # apt expands this
  suite_apt trixie indextargets --format '$(FILENAME)' 'Created-By: Packages' | xargs /usr/lib/apt/apt-helper cat-file |
    awk '/^Package: / { name = $2 } /^Priority: (important|standard)$/ { print name }' | sort -u >priority.names
  mapfile -t priority <priority.names
  require "Debian's important and standard packages build" build_with priority "${priority[@]}"
  check "at most a tenth of them wait ($(waiting_in priority | grep -xFf priority.names | paste -sd ' '), of ${#priority[@]})" \
    nine_in_ten_are_installed
  check "for the others too, every difference is listed" matches_dpkg priority
  rm -rf ./*.root ./*.oracle nodes priority
}
