# Lets the Codex CLI use the Responses API and list models with an API key.
# For a subscription there is the profile chatgpt.
#
# Sources:
#   https://developers.openai.com/docs/guides/websocket-mode
#   https://github.com/openai/codex (codex-rs/model-provider-info/src/lib.rs,
#     codex-rs/codex-api/src/endpoint/compact.rs, sdk/typescript/src/exec.ts,
#     scripts/install/install.sh)
id: codex
display_name: Codex
description: OpenAI's coding agent, with an API key
category: agent
inference_capable: true
credentials:
  - name: api_key
    description: OpenAI API key
    env_vars: [CODEX_API_KEY, OPENAI_API_KEY]
    required: true
    auth_style: bearer
    header_name: authorization
discovery:
  credentials: [api_key]
endpoints:
  - host: api.openai.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      # Both POST and a WebSocket use this path.
      - allow: {method: "*", path: /v1/responses}
      - allow: {method: POST, path: /v1/responses/compact}
      - allow: {method: POST, path: /v1/responses/input_tokens}
      - allow: {method: GET, path: /v1/models}
commands: [codex]
binaries:
  # npm: vendor/<target>/bin/codex or vendor/<target>/codex/codex.
  - /**/node_modules/@openai/codex-linux-*/vendor/*/*/codex
  - /**/node_modules/@openai/codex/vendor/*/*/codex
  # The installer's two layouts.
  - /**/.codex/packages/standalone/releases/*/bin/codex
  - /**/.codex/packages/standalone/releases/*/codex
  - /usr/bin/codex
  - /usr/local/bin/codex
