#!/usr/bin/env bash
# Runs every test with the race detector.
set -euo pipefail
cd "$(dirname "$0")/.."

# Property tests are seeded so that a failure repeats. Set another seed to explore.
export RAPID_SEED=${RAPID_SEED:-1}
export PATH=$PATH:$PWD/.tools/vault/bin
go_test=(scripts/with-namespaces.sh go test -race -count=1 -timeout 20m)

outsiders=("OPENSHELL_TEST_AGENTS=$PWD/.tools/agents" "OPENSHELL_TEST_COLLECTOR=$PWD/.tools/bin/collector")

if ((EUID != 0)); then
  env "${outsiders[@]}" "${go_test[@]}" ./... ./proto/... ./sdk/go/...
else
  # The coding agents and the real sinks are for an ordinary user.
  "${go_test[@]}" -skip 'RealAgent|RealSink' ./... ./proto/... ./sdk/go/...
  echo "The whole-system tests again, as an ordinary user:"
  # Left out are those that read files beside the checkout, which that user may not reach.
  env "${outsiders[@]}" OPENSHELL_TESTNET_UID=65534 "${go_test[@]}" -skip 'InVault|AnotherStore|PublicProfile' ./e2e
fi
