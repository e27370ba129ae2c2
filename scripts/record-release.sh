#!/usr/bin/env bash
# Has today's programs store one of everything, and keeps it as fixtures that every later version must open.
# It also keeps today's gRPC contracts, for `buf breaking`. Run it before a release, and commit the result.
set -euo pipefail
cd "$(dirname "$0")/.."

target=e2e/testdata/stored/${1:?usage: $0 NAME}
if [[ -e $target ]]; then
  echo "$target is there already, and a release's fixtures never change. Choose another name." >&2
  exit 1
fi
# The tests run as another user, who must reach it.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 777 "$scratch"
OPENSHELL_TESTNET_UID=65534 scripts/with-namespaces.sh go test -vet=off -count=1 ./e2e -run TestWhatEachReleaseStoredOpensWhole -record-release "$scratch"
install -D -m 644 -t "$target" "$scratch"/*.tar.gz

scripts/install-tools.sh buf
cd proto
../.tools/bin/buf breaking --against released.binpb
../.tools/bin/buf build --exclude-source-info --output released.binpb
