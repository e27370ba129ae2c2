# shellcheck shell=sh

if [ -n "${CHATGPT_ACCESS_TOKEN-}" ]; then
  own "$HOME/.codex/auth.json" <<END
{"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "2100-01-01T00:00:00Z", "tokens": {
  "id_token": "eyJhbGciOiJub25lIn0.$CHATGPT_CLAIMS.placeholder", "account_id": "$CHATGPT_ACCOUNT_ID",
  "access_token": "$CHATGPT_ACCESS_TOKEN", "refresh_token": "refreshed-outside-the-sandbox"}}
END
else
  own "$HOME/.codex/auth.json" <<END
{"auth_mode": "apikey", "OPENAI_API_KEY": "${CODEX_API_KEY:-${OPENAI_API_KEY-}}"}
END
fi

# Its daemon would be shared, through the home, with other sandboxes. The rest need hosts that are not allowed.
for feature in daemon_auto_start plugins apps api_key_model_discovery; do
  set -- -c "features.$feature=false" "$@"
done
exec codex -c 'sandbox_mode="danger-full-access"' -c check_for_update_on_startup=false -c analytics.enabled=false "$@"
