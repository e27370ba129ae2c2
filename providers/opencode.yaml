# Lets OpenCode call and list the models that opencode.ai hosts (Zen, Go and
# Console). Gemini models are left out: their key travels in x-goog-api-key,
# and a credential names only one header besides Authorization.
#
# Sources:
#   https://opencode.ai/docs/console/api/inference/
#   https://github.com/anomalyco/opencode (install,
#     packages/web/src/content/docs/zen.mdx, packages/console/app/src/routes/zen)
#   https://github.com/anomalyco/models.dev (providers/opencode/provider.toml)
id: opencode
display_name: OpenCode
description: The OpenCode agent, with the models hosted at opencode.ai
category: agent
inference_capable: true
credentials:
  - name: api_key
    description: OpenCode API key
    env_vars: [OPENCODE_API_KEY]
    required: true
    # For the messages routes. The others use Authorization, which is always allowed.
    auth_style: header
    header_name: x-api-key
discovery:
  credentials: [api_key]
endpoints:
  - host: opencode.ai
    port: 443
    path: /inference/**
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /inference/openai/v1/chat/completions}
      - allow: {method: POST, path: /inference/openai/v1/responses}
      - allow: {method: POST, path: /inference/anthropic/v1/messages}
      - allow: {method: GET, path: /inference/v1/models}
  - host: opencode.ai
    port: 443
    path: /zen/**
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /zen/v1/chat/completions}
      - allow: {method: POST, path: /zen/v1/responses}
      - allow: {method: POST, path: /zen/v1/messages}
      - allow: {method: GET, path: /zen/v1/models}
      - allow: {method: POST, path: /zen/go/v1/chat/completions}
      - allow: {method: POST, path: /zen/go/v1/responses}
      - allow: {method: POST, path: /zen/go/v1/messages}
      - allow: {method: GET, path: /zen/go/v1/models}
commands: [opencode]
binaries:
  # npm, version 1. The trailing star covers opencode.exe.
  - /**/node_modules/opencode-ai/bin/.opencode
  - /**/node_modules/opencode-ai/bin/opencode*
  - /**/node_modules/opencode-linux-*/bin/opencode
  # npm, version 2.
  - /**/node_modules/@opencode/cli/bin/opencode*
  - /**/node_modules/@opencode/cli-linux-*/bin/opencode
  # The installer.
  - /**/.opencode/bin/opencode
  - /usr/bin/opencode
  - /usr/local/bin/opencode
