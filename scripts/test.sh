#!/usr/bin/env bash
# Runs every test with the race detector.
set -euo pipefail
cd "$(dirname "$0")/.."

# Property tests are seeded so that a failure repeats. Set another seed to explore.
export RAPID_SEED=${RAPID_SEED:-1}
export PATH=$PATH:$PWD/.tools/vault/bin
go_test=(scripts/with-namespaces.sh go test -race -count=1 -timeout 20m)

agents=$PWD/.tools/agents

if ((EUID != 0)); then
  OPENSHELL_TEST_AGENTS=$agents "${go_test[@]}" ./... ./proto/... ./sdk/go/...
else
  # The coding agents are for an ordinary user.
  "${go_test[@]}" -skip RealAgent ./... ./proto/... ./sdk/go/...
  echo "The whole-system tests again, as an ordinary user:"
  # Left out are those that read files beside the checkout, which that user may not reach.
  OPENSHELL_TEST_AGENTS=$agents OPENSHELL_TESTNET_UID=65534 "${go_test[@]}" -skip 'InVault|AnotherStore|PublicProfile' ./e2e
fi
