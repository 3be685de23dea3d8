# shellcheck shell=bash
# One lock gives one digest, whoever builds it and however, in little memory.

online() {
  local peak
  apt_install time
  prepare_distro

  umask 022
  TZ=UTC NODESMITH_CACHE=$WORK/cache /usr/bin/time --format %M --output peak \
    nodesmith --quiet --locked --jobs 4 build "$SCRATCH/distro/recipes/distro.toml" --out image >first

  # shellcheck disable=SC2016 # for the other user's shell
  as_nobody sh -ec '
    umask 077
    mkdir -p ~/another/place && cd ~/another/place
    cp -R "$1/recipes" "$1/out" .
    TZ=NZST-12 nodesmith --quiet --locked --jobs 1 build recipes/distro.toml --out image' - "$SCRATCH/distro" >second

  check "two users, directories, umasks, time zones, --jobs and empty caches give one digest" equal "$(<first)" "$(<second)"
  check "the run's own cache gives it too" equal "$(<first)" "$(<"$SCRATCH/distro/digest")"
  peak=$(($(<peak) * 1024 / 1000000))
  check "a build from an empty cache peaks at $peak MB of memory, under 256" test "$peak" -lt 256
  rm -rf cache image nobody
}
