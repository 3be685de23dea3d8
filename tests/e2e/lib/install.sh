# shellcheck shell=bash
# Gets tools from the package mirrors, for the online phase. Each helper does nothing the second time.

TOOLS=${E2E_TOOLS:-/var/cache/nodesmith-e2e}

# apt_install PACKAGE...: on the host, without starting their services.
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "installing ${missing[*]}" >&2
  update_apt
  DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 RUNLEVEL=1 \
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
}

update_apt() {
  [[ ! -e $SCRATCH/apt-updated ]] || return 0
  # A source that is not Debian's may be out of reach; if Debian's is, the install says so.
  apt-get -qq update 2>/dev/null || true
  touch "$SCRATCH/apt-updated"
}

# Prints the URL of the Debian mirror in the host's apt sources.
debian_mirror() {
  update_apt
  # shellcheck disable=SC2016 # apt expands this
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n '1s,/$,,p' | grep .
}

# suite_apt SUITE ARG...: apt-get for another Debian suite, with the host's settings but a state of its own.
suite_apt() {
  local state=$SCRATCH/apt/$1
  local apt=(apt-get -qq --option={Dir::State="$state",Dir::Cache="$state",Dir::State::status=/dev/null,APT::Sandbox::User=root}
    --option={Dir::Etc::SourceList="$state/sources.list",Dir::Etc::SourceParts=-})
  if [[ ! -d $state ]]; then
    mkdir -p "$state/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $1 main" >"$state/sources.list"
    "${apt[@]}" update
  fi
  "${apt[@]}" "${@:2}"
}

# suite_unpack SUITE PACKAGE...: puts their files, without dependencies, in $TOOLS/SUITE/PACKAGE.
suite_unpack() {
  local suite=$1 package download
  shift
  for package; do
    [[ ! -d $TOOLS/$suite/$package ]] || continue
    echo "unpacking $package from $suite" >&2
    mkdir -p "$TOOLS/$suite"
    download=$(mktemp -d "$TOOLS/download.XXXXXX")
    (cd "$download" && suite_apt "$suite" download "$package" && dpkg-deb --extract ./*.deb files)
    mv -T "$download/files" "$TOOLS/$suite/$package"
    rm -r "$download"
  done
}

# put_on_path FILE [NAME]
put_on_path() {
  mkdir -p "$TOOLS/bin"
  ln -sfn "$1" "$TOOLS/bin/${2:-${1##*/}}"
}

# conda_install PACKAGE [PROGRAM]: from conda-forge, onto the PATH.
conda_install() {
  local prefix=$TOOLS/conda/$1 program=${2:-$1}
  if [[ ! -x $prefix/bin/$program ]]; then
    command -v micromamba >/dev/null || die "micromamba is needed to install $1"
    echo "installing $1 from conda-forge" >&2
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge "$1" >&2
  fi
  put_on_path "$prefix/bin/$program"
}

install_cluster_tools() {
  local program
  apt_install busybox-static docker-registry iproute2 iptables pigz
  if [[ ${E2E_UPSTREAM:-} ]]; then
    # A machine that reaches upstream need not be Debian, and can have upstream's own tools.
    for program in docker dockerd kind kubectl; do command -v $program >/dev/null || die "$program is missing; install it"; done
    return
  fi
  apt_install runc
  # Debian 12's own Docker cannot start a privileged container where root lacks any one capability.
  suite_unpack trixie containerd docker-cli docker.io kind
  suite_unpack sid kind
  for program in "$TOOLS"/trixie/{containerd/usr/bin/containerd{,-shim-runc-v2},docker-cli/usr/bin/docker,docker.io/usr/sbin/docker{d,-proxy}}; do
    put_on_path "$program"
  done
  put_on_path "$TOOLS/sid/kind/usr/bin/kind"
  put_on_path "$TOOLS/trixie/kind/usr/bin/kind" kind-stable
}
