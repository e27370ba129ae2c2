# Lets curl, Python and Node generate text and embeddings, count tokens and list
# models on the OpenAI API. Fetching stored responses, files, images, audio,
# fine-tuning and the admin API are not allowed.
#
# Sources:
#   https://developers.openai.com/docs/guides/websocket-mode
#   https://github.com/openai/openai-python (api.md,
#     src/openai/resources/responses/api.md)
id: openai
display_name: OpenAI API
description: OpenAI models for scripts and SDKs
category: inference
inference_capable: true
credentials:
  - name: api_key
    description: OpenAI API key
    env_vars: [OPENAI_API_KEY]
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
      - allow: {method: POST, path: /v1/chat/completions}
      - allow: {method: POST, path: /v1/completions}
      - allow: {method: POST, path: /v1/embeddings}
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
