#!/usr/bin/env bash
# Runs the drivers' tests on real engines, which it unpacks and starts in private namespaces.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each share is a run of its own, since the tests of one take turns and often wait.
engine=${1:-all}
case $engine in
  all) shares=("docker podman" "podman-rootless local local-user") ;;
  docker) shares=(docker) ;;
  podman) shares=(podman podman-rootless) ;;
  local)
    shares=("local local-user")
    engine=docker # for the registry and busybox
    ;;
  *)
    echo "There is no engine '$engine'. Set ENGINE to local, docker or podman, or leave it out for all." >&2
    exit 2
    ;;
esac
scripts/install-engines.sh "$engine"

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
# sudo can ask for a password only now.
scripts/as-root.sh true
echo "Testing on: ${shares[*]}. This takes a few minutes."
runs=()
for share in "${shares[@]}"; do
  scripts/as-root.sh "OPENSHELL_TEST_ENGINE=$share" "OPENSHELL_TEST_ENGINES=$PWD/.tools/engines" \
    go test -race -vet=off -count=1 -timeout 15m -parallel 3 -v -run TestDrivers ./e2e >"$logs/${#runs[@]}" 2>&1 &
  runs+=($!)
done
status=0
for i in "${!runs[@]}"; do
  wait "${runs[i]}" || status=$?
  grep -v '^=== ' "$logs/$i"
done
exit "$status"
