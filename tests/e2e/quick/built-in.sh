# shellcheck shell=bash
# The newest built-in recipe locks and builds.

# shellcheck source=tests/e2e/quick/built-in/build.sh
source "$PROJECT/tests/e2e/quick/built-in/build.sh"

online() {
  local newest
  prepare_upstream
  serve_upstream
  newest=$(built_in_releases | tail -n 1)
  check "$newest locks and builds" builds_as_shipped "$newest"
  check "verify passes it" nodesmith verify oci:image
}
