#!/usr/bin/env bash
# Puts a real Vault in .tools/vault, for the credential store's tests. Debian has no package of it.
set -euo pipefail
cd "$(dirname "$0")/.."

if command -v vault >/dev/null || [[ -x .tools/vault/bin/vault ]]; then
  exit 0
fi
status=0
scripts/from-conda-forge.sh vault=2.0.1 || status=$?
((status == 3)) || exit "$status"
echo "The tests that need Vault cannot run: put vault, micromamba or conda on PATH." >&2
