# Lets curl, Python and Node generate text and embeddings and list models on
# OpenRouter. Key management, credits and usage history are not allowed.
#
# Sources:
#   https://openrouter.ai/docs/api-reference/overview
#   https://openrouter.ai/docs/guides/coding-agents/codex-cli
#   https://openrouter.ai/models/openai/shap-e/api
#   https://github.com/OpenRouterTeam/typescript-sdk (docs/sdks/models/README.md,
#     src/funcs/embeddingsGenerate.ts)
id: openrouter
display_name: OpenRouter
description: Models from many vendors for scripts and SDKs
category: inference
inference_capable: true
credentials:
  - name: api_key
    description: OpenRouter API key
    env_vars: [OPENROUTER_API_KEY]
    required: true
    auth_style: bearer
    header_name: authorization
discovery:
  credentials: [api_key]
endpoints:
  - host: openrouter.ai
    port: 443
    # The website shares this host; the path keeps the key away from it.
    path: /api/v1/**
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /api/v1/chat/completions}
      - allow: {method: POST, path: /api/v1/responses}
      - allow: {method: POST, path: /api/v1/messages}
      - allow: {method: POST, path: /api/v1/embeddings}
      - allow: {method: GET, path: /api/v1/models}
      - allow: {method: GET, path: /api/v1/models/count}
      - allow: {method: GET, path: /api/v1/models/user}
commands: [curl, python3, node]
binaries:
  - /usr/bin/curl
  - /usr/local/bin/curl
  - /usr/bin/python3*
  - /usr/local/bin/python3*
  - /usr/bin/node
  - /usr/local/bin/node
