# shellcheck shell=bash
# The built-in recipes that the quick suite leaves out lock and build too. Of minikube's, only the newest is tried.

# shellcheck source=tests/e2e/quick/built-in/build.sh
source "$PROJECT/tests/e2e/quick/built-in/build.sh"

online() {
  local recipe
  prepare_upstream
  serve_upstream
  for recipe in base $(built_in_releases k3s/) "minikube/$(built_in_releases | tail -n 1)" $(built_in_releases | sed '$d'); do
    check "$recipe locks and builds" builds_as_shipped "$recipe"
  done
}
