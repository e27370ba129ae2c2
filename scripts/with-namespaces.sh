#!/usr/bin/env bash
# Runs a command that makes namespaces. Where an ordinary user may not (Ubuntu 24.04
# and later), it goes through sudo rather than change the machine's settings.
set -euo pipefail

if ((EUID == 0)) || unshare --map-root-user --net true 2>/dev/null; then
  exec "$@"
fi
echo "This machine keeps user namespaces from ordinary users (see \`bin/openshell doctor\`), so this runs with sudo." >&2
exec sudo --preserve-env env "PATH=$PATH" "$@"
