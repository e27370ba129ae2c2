#!/usr/bin/env bash
# Runs the drivers' tests on real engines, which it unpacks and starts in private namespaces.
set -euo pipefail
cd "$(dirname "$0")/.."

engine=${1:-all}
case $engine in
  all | docker | podman) scripts/install-engines.sh "$engine" ;;
  # For the registry and busybox.
  local) scripts/install-engines.sh docker ;;
  *)
    echo "There is no engine '$engine'. Set ENGINE to local, docker or podman, or leave it out for all." >&2
    exit 2
    ;;
esac

scripts/as-root.sh "OPENSHELL_TEST_ENGINE=$engine" "OPENSHELL_TEST_ENGINES=$PWD/.tools/engines" \
  go test -race -vet=off -count=1 -timeout 15m -parallel 5 -v -run TestDrivers ./e2e
