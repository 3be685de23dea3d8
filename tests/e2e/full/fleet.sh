# shellcheck shell=bash
# examples/fleet against the twin: eight images of two architectures from one lock.

publish_fleet() { nodesmith --quiet --locked publish fleet --to "$FLEET_REGISTRY/fleet"; }

lock_is_small() {
  local member separate=0
  for member in $(nodesmith show fleet --matrix); do
    nodesmith show fleet --only "$member" >alone.toml
    nodesmith --quiet lock alone.toml >/dev/null
    separate=$((separate + $(wc -l <alone.lock)))
  done
  echo "$(wc -l <fleet/nodesmith.lock) lines, against $separate in separate locks" >lock-size
  (($(wc -l <fleet/nodesmith.lock) * 4 < separate))
}

online() {
  local release
  prepare_upstream
  serve_upstream
  FLEET_REGISTRY=127.0.0.1:$(free_port)
  serve_registry "$FLEET_REGISTRY" "$WORK/published"
  cp -R "$PROJECT/examples/fleet" .
  for release in $(built_in_releases); do built_in_recipe "$release" >"fleet/$release.toml"; done
  sed -i 's/\["{release}"/["{release}.toml"/' fleet/nodesmith.toml

  require "the fleet locks" nodesmith lock fleet
  require "it publishes eight images under sixteen tags" equal "8 16" \
    "$(publish_fleet 2>/dev/null | tee references | cut -d @ -f 2 | sort -u | wc -l) $(wc -l <references)"
  check "publishing again changes nothing" equal "$(<references)" "$(publish_fleet 2>/dev/null)"
  # For docs/performance.md; no check depends on it.
  for _ in 1 2 3 4 5; do TIMEFORMAT='unchanged, it publishes in %R s' && time publish_fleet &>/dev/null; done
  check "a share has the same digest" prints "^$(grep -m 1 ':v1.36-debug@' references | cut -d @ -f 2)\$" \
    nodesmith --locked build fleet --only release=v1.36,flavour=debug
  check "its lock is under a quarter of eight locks" lock_is_small
  cat lock-size
}
