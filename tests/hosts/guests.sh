# shellcheck shell=bash
# Makes and boots the guests. Their Debian systems are kept in $TOOLS; what depends on the image is made once a run.

readonly GUEST_SECONDS=2400
# An emulated processor is too slow for Kubernetes' leases, probes and timeouts. With every clock slowed, it seems fast enough.
readonly EMULATED_CLOCK_RATE=0.25

# debian_system NAME MMDEBSTRAP_FLAG...: a copy of that system as $SCRATCH/NAME, with the guest's scripts in /test.
debian_system() {
  local kept root=$SCRATCH/$1
  kept=$TOOLS/guest-$1-$(sha256sum <<<"$*" | head -c 8)
  if [[ ! -d $kept ]]; then
    rm -rf --one-file-system "$kept.new"
    mmdebstrap --quiet --dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*' "${@:2}" trixie "$kept.new" "$(debian_mirror)"
    mv "$kept.new" "$kept"
  fi
  cp -a "$kept" "$root"
  install -D -t "$root/test" "$PROJECT"/tests/hosts/guest/* "$PROJECT"/tests/e2e/lib/{checks,cluster}.sh
}

# With the twin's preloads, whose indexes all list 32-bit arm.
make_arm64_archive() (
  [[ ! -e $SCRATCH/arm64.tar ]] || exit 0
  WORK=$SCRATCH
  cd "$WORK" || exit
  prepare_upstream
  serve_upstream
  cat >arm64.toml <<TOML
extends = "distro-base"
platforms = ["linux/arm64"]
preload = [{ image = "$BUSYBOX" }, { image = "registry.k8s.io/pause:3.10" }, { image = "registry.k8s.io/coredns/coredns:v1.12.0" }]
TOML
  nodesmith --quiet build arm64.toml --archive arm64.tar >/dev/null
)

# load_into_docker DATA_DIRECTORY ARCHIVE NAME, in the sandbox
load_into_docker() {
  start_docker "$1"
  make_probe_image
  docker tag "$(docker load --quiet --input "$2" | awk 'END { print $NF }')" "$3"
  docker save --output "$SCRATCH/loaded.tar" "$3"
}

# load_into_podman ROOT, in the sandbox. The guest's own podman does it, for root and for the user.
load_into_podman() {
  local user
  mount --make-rprivate /
  mount --bind "$1" "$1"
  mount --types proc proc "$1/proc"
  mount --rbind /dev "$1/dev"
  mount --rbind /sys "$1/sys"
  mount --types tmpfs tmpfs "$1/run"
  install -d -m 700 -o 1000 -g 1000 "$1/run/user/1000"
  for user in root user; do
    # A process in a chroot may not make a user namespace, so change the root properly. The process namespace
    # ends the helper that rootless podman leaves running.
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --fork sh -ec 'cd "$1"; mount -t proc proc proc; pivot_root . mnt; cd /
      runuser -l "$2" -c "podman --log-level error --events-backend none load --quiet"' - "$1" $user <"$SCRATCH/loaded.tar" >/dev/null
  done
  # The database remembers this machine's run-time directories; the image store beside it does not.
  rm -rf "$1"/{var/lib,home/user/.local/share}/containers/storage/{db.sql,libpod}
}

make_amd64_guest() {
  local root=$SCRATCH/amd64
  [[ ! -e $root.disk ]] || return 0
  debian_system amd64 --variant minbase --include \
    aardvark-dns,dbus-user-session,docker-cli,docker.io,iproute2,iptables,kmod,libpam-systemd,linux-image-cloud-amd64,netavark,nftables,passt,podman,procps,qemu-user,qemu-user-binfmt,systemd-sysv,udev,uidmap
  chroot "$root" useradd --create-home --uid 1000 --shell /bin/bash user
  rm -f "$root"/etc/systemd/system/{multi-user,timers,default}.target.wants/{docker,containerd,podman,apt,netavark}*
  install -D -t "$root/etc/systemd/system" "$root/test/row.service" --mode 644
  echo 'nameserver 192.0.2.1' >"$root/etc/resolv.conf"
  printf '127.0.0.1 localhost guest\n' >"$root/etc/hosts"
  echo guest >"$root/etc/hostname"

  prepare_distro
  nodesmith --quiet --locked build "$SCRATCH/distro/recipes/distro.toml" --archive "$SCRATCH/node.tar" >/dev/null
  make_arm64_archive
  sandbox "$0" --in-sandbox load_into_docker "$root/var/lib/docker" "$SCRATCH/arm64.tar" localhost/node:arm64
  sandbox "$0" --in-sandbox load_into_docker "$root/var/lib/docker" "$SCRATCH/node.tar" localhost/node:test
  sandbox "$0" --in-sandbox load_into_podman "$root"
  install -t "$root/usr/local/bin" "$TOOLS/bin/kind" "$SCRATCH"/bin/{kubectl,nodesmith}
  install -m 644 -t "$root/test" "$SCRATCH/probe.tar"

  cp "$root"/boot/vmlinuz-* "$root.kernel"
  cp "$root"/boot/initrd.img-* "$root.initrd"
  mke2fs -q -t ext4 -d "$root" "$root.disk" 16G
  rm -rf --one-file-system "$root" "$SCRATCH"/{node,loaded}.tar
}

# The host cannot run this system's maintainer scripts, so it is only unpacked, and runs from memory without systemd.
make_arm64_guest() {
  local root=$SCRATCH/arm64
  [[ ! -e $root.disk ]] || return 0
  debian_system arm64 --variant extract --architectures arm64 --skip check/qemu --include \
    base-files,bash,busybox-static,containerd,docker-cli,docker.io,kmod,linux-image-cloud-arm64,runc
  depmod --basedir "$root" "$(basename "$root"/usr/lib/modules/*)"
  mv "$root"/boot/vmlinuz-* "$root.kernel"
  (cd "$root" && find . | cpio --quiet --create --format newc) >"$root.initrd"

  make_arm64_archive
  sandbox "$0" --in-sandbox load_into_docker "$root.docker" "$SCRATCH/arm64.tar" localhost/node:test
  mke2fs -q -t ext4 -d "$root.docker" "$root.disk" 4G
  rm -rf --one-file-system "$root" "$root.docker" "$SCRATCH/loaded.tar"
}

# Debian 13's QEMU starts programs twice as fast as Debian 12's. It is only unpacked, and runs on its own libraries.
make_qemu() {
  debian_system qemu --variant extract --include libfaketime,qemu-system-arm,qemu-system-x86
}

# boot_guest NAME PROGRAM ACCELERATOR FLAG...: nothing that the guest writes reaches its disk.
boot_guest() {
  local root=$SCRATCH/qemu/usr clock=()
  local libraries=$root/lib/x86_64-linux-gnu
  [[ $3 != tcg* ]] || clock=(--preload "$libraries/faketime/libfaketimeMT.so.1")
  FAKETIME="+0 x$EMULATED_CLOCK_RATE" QEMU_MODULE_DIR=$libraries/qemu timeout --foreground $GUEST_SECONDS \
    "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "${clock[@]}" \
    "$root/bin/$2" -L "$root/share/qemu" -L "$root/share/seabios" -accel "${@:3}" \
    -smp 2 -m 6144 -nic none -display none -monitor none -serial stdio -no-reboot \
    -kernel "$SCRATCH/$1.kernel" -initrd "$SCRATCH/$1.initrd" -device virtio-rng-pci \
    -drive "file=$SCRATCH/$1.disk,format=raw,if=virtio,snapshot=on" </dev/null
}

# QEMU_ACCEL=kvm is many times faster, where it works.
boot_amd64_guest() {
  boot_guest amd64 qemu-system-x86_64 "${QEMU_ACCEL:-tcg,thread=multi}" -cpu Nehalem -uuid 11111111-2222-3333-4444-555555555555 \
    -append "root=/dev/vda rw no_timer_check console=ttyS0 systemd.wants=row.service systemd.mask=serial-getty@ttyS0.service $1"
}

boot_arm64_guest() {
  boot_guest arm64 qemu-system-aarch64 tcg,thread=multi -machine virt -cpu cortex-a72 \
    -append "rdinit=/test/arm64 console=ttyAMA0 $1"
}
