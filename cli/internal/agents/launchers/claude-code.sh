# shellcheck shell=sh

export DISABLE_AUTOUPDATER=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1

if [ -n "${ANTHROPIC_API_KEY-}" ] && [ -n "${CLAUDE_CODE_OAUTH_TOKEN-}" ]; then
  echo "openshell: Claude Code prefers the API key to your subscription; to drop the key: openshell provider update NAME --credential ANTHROPIC_API_KEY=" >&2
fi

# It asks about a key that it has not seen, and knows keys by their last 20 characters.
# Two of those differ between placeholders.
endings() {
  for high in 0 1 2 3 4 5 6 7 8 9 a b c d e f; do
    for low in 0 1 2 3 4 5 6 7 8 9 a b c d e f; do
      printf '"%s%s_ANTHROPIC_API_KEY",' "$high" "$low"
    done
  done
}
approved=$(endings)
seed "$HOME/.claude.json" <<END
{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [${approved%,}], "rejected": []}}
END

exec claude --settings '{"sandbox": {"enabled": false}}' "$@"
