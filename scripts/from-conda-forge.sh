#!/usr/bin/env bash
# Installs NAME=VERSION from conda-forge into .tools/NAME. Exits with 3 if this machine has no way to.
set -euo pipefail
cd "$(dirname "$0")/.."

for manager in micromamba mamba conda; do
  if command -v "$manager" >/dev/null; then
    echo "Installing $1 from conda-forge into .tools/${1%=*}, with $manager"
    exec "$manager" create --yes --quiet --prefix "$PWD/.tools/${1%=*}" --override-channels --channel conda-forge "$1"
  fi
done
exit 3
