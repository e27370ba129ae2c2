# shellcheck shell=sh

export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1

if [ -n "${CHATGPT_ACCESS_TOKEN-}" ]; then
  own "$HOME/.local/share/opencode/auth.json" <<END
{"openai": {"type": "oauth", "access": "$CHATGPT_ACCESS_TOKEN", "refresh": "refreshed-outside-the-sandbox",
  "expires": 4102444800000, "accountId": "$CHATGPT_ACCOUNT_ID"}}
END
fi

exec opencode "$@"
