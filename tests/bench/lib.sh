# shellcheck shell=bash
# What the parts of the benchmark share.

loopback_bytes() { awk '$1 == "lo:" { print $2 }' /proc/net/dev; }

# timed CASE COMMAND...: records its seconds, its peak memory, and the bytes that crossed loopback meanwhile.
timed() {
  local before start seconds
  before=$(loopback_bytes) start=$EPOCHREALTIME
  /usr/bin/time --format '%M %U %S' --output usage "${@:2}" >output 2>log || die "$(tail -n 20 log)"
  seconds=$(jq --null-input "$EPOCHREALTIME - $start")
  jq --compact-output --slurp --arg case "$1" --argjson seconds "$seconds" --argjson sent $(($(loopback_bytes) - before)) \
    '{$case, $seconds, $sent, memory: (.[0] * 1024), cpu: (.[1] + .[2])}' usage | tee -a samples >&2
}

# Puts the checkout of the commit $BASELINE, with its release build, in $TOOLS/baseline-$BASELINE.
compile_baseline() {
  local source=$TOOLS/baseline-$BASELINE
  [[ ! -x $source/target/release/nodesmith ]] || return 0
  mkdir -p "$source"
  git -C "$PROJECT" archive "$BASELINE" | tar -x -C "$source"
  cargo build --quiet --release --locked --manifest-path "$source/Cargo.toml" --target-dir "$source/target"
}

# copy_baseline DIRECTORY: that commit's program and `distro` recipe.
copy_baseline() {
  compile_baseline
  mkdir -p "$1"
  cp -R "$TOOLS/baseline-$BASELINE"/{recipes,target/release/nodesmith} "$1"
  ln -s "$SCRATCH/distro/out" "$1/out"
}
