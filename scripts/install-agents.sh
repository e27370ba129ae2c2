#!/usr/bin/env bash
# Installs the coding agents that the tests drive, at pinned versions, into .tools/agents.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5)
prefix=$PWD/.tools/agents
[[ $(cat "$prefix/versions" 2>/dev/null) != "${packages[*]}" ]] || exit 0

echo "Installing ${packages[*]} into .tools/agents"
rm -rf "$prefix"
# Their install scripts run them once, which must not touch the developer's own settings.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CLAUDE_CONFIG_DIR=$scratch CODEX_HOME=$scratch XDG_CONFIG_HOME=$scratch XDG_DATA_HOME=$scratch XDG_STATE_HOME=$scratch XDG_CACHE_HOME=$scratch \
  npm install --global --prefix "$prefix" --no-fund --no-audit --allow-scripts=@anthropic-ai/claude-code,opencode-ai "${packages[@]}"
chmod -R a+rX "$prefix"
echo "${packages[*]}" >"$prefix/versions"
