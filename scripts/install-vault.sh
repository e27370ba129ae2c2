#!/usr/bin/env bash
# Puts a real Vault in .tools/vault, for the credential store's tests. Debian has no package of it.
set -euo pipefail
cd "$(dirname "$0")/.."

if command -v vault >/dev/null || [[ -x .tools/vault/bin/vault ]]; then
  exit 0
fi
for manager in micromamba mamba conda; do
  if command -v "$manager" >/dev/null; then
    echo "Installing Vault from conda-forge into .tools/vault, with $manager"
    exec "$manager" create --yes --quiet --prefix "$PWD/.tools/vault" --override-channels --channel conda-forge vault=2.0.1
  fi
done
echo "The tests that need Vault cannot run: put vault, micromamba or conda on PATH." >&2
