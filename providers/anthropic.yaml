# Lets curl, Python and Node send messages, count tokens and list models on the
# Claude API. Batches, files and the admin API are not allowed.
#
# Sources:
#   https://platform.claude.com/docs/en/api/overview
#   https://github.com/anthropics/anthropic-sdk-python (src/anthropic/_client.py,
#     src/anthropic/resources/models.py)
id: anthropic
display_name: Anthropic API
description: Claude models for scripts and SDKs
category: inference
inference_capable: true
credentials:
  - name: api_key
    description: API key from the Claude Console
    env_vars: [ANTHROPIC_API_KEY]
    required: true
    auth_style: header
    header_name: x-api-key
discovery:
  credentials: [api_key]
endpoints:
  - host: api.anthropic.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /v1/messages}
      - allow: {method: POST, path: /v1/messages/count_tokens}
      - allow: {method: GET, path: /v1/models}
      - allow: {method: GET, path: "/v1/models/*"}
commands: [curl, python3, node]
binaries:
  - /usr/bin/curl
  - /usr/local/bin/curl
  - /usr/bin/python3*
  - /usr/local/bin/python3*
  - /usr/bin/node
  - /usr/local/bin/node
