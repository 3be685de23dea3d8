# shellcheck shell=bash
# The Debian in distro-base is the one that dpkg would have installed, and dpkg and apt go on working in it.

# shellcheck source=tests/e2e/quick/debian/oracle.sh
source "$PROJECT/tests/e2e/quick/debian/oracle.sh"

LIST=$PROJECT/tests/e2e/quick/debian/differences

installs_a_package() {
  rm root/etc/apt/sources.list.d/*
  debian_sources "$(suite_of root)" >root/etc/apt/sources.list
  cp /etc/resolv.conf /etc/hosts root/etc/
  apt-config dump Acquire::http Acquire::https >root/etc/apt/apt.conf.d/host
  inside root apt-get -qq --error-on any update
  inside root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends tcpdump gawk
  inside root tcpdump --version
  prints '^GNU Awk' inside root awk --version
  never_prints . inside root dpkg --audit
}

notices_changes() {
  cp -a --link root changed
  rm changed/etc/{motd,group,nfs.conf}
  touch changed/etc/{stray,nfs.conf}
  grep -v ^kvm root/etc/group >changed/etc/group
  equal "differs /etc/group,missing /etc/motd,differs /etc/nfs.conf,extra /etc/stray" \
    "$(has_only_listed_differences changed oracle "$LIST" | paste -sd ,)"
}

online() {
  apt_install jq mmdebstrap
  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' >nodesmith.toml
  require "distro-base builds with every script modelled" never_prints 'unmodelled|maintainer scripts' nodesmith build --out image
  unpack_image image root
  require "mmdebstrap installs the same packages" make_oracle root oracle

  check "every difference from mmdebstrap's tree is listed" has_only_listed_differences root oracle "$LIST"
  check "an unlisted difference is noticed" notices_changes
  check "the loader's cache lists what ldconfig's does" same_in root oracle 'ldconfig -p | grep "=>"'
  check "dpkg --audit is silent" never_prints . inside root dpkg --audit
  check "dpkg --verify misses only documentation" only_documentation_is_missing inside root
  check "the accounts are consistent" never_prints . inside root sh -c 'pwck --quiet --read-only && grpck --read-only'
  check "OpenSSL finds a root by its hash" prints ': OK$' \
    inside root openssl verify -no-CAfile -no-CAstore /etc/ssl/certs/ISRG_Root_X1.pem
  check "apt-get install works once the sources name a mirror" installs_a_package
}
