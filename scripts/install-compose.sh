#!/usr/bin/env bash
# Puts a real Compose in .tools/docker-compose, for e2e/compose. Debian 12's is too old to read our file.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ ! -x .tools/docker-compose/bin/docker-compose ]] || exit 0
status=0
scripts/from-conda-forge.sh docker-compose=5.5.1 || status=$?
((status != 3)) || echo "The test of Compose cannot run: put micromamba or conda on PATH." >&2
exit "$status"
