#!/usr/bin/env bash
# Takes what env takes, and runs it as root.
set -euo pipefail

if ((EUID == 0)); then
  exec env "$@"
fi
echo "A container engine needs root, so this runs with sudo." >&2
exec sudo --preserve-env env "PATH=$PATH" "$@"
