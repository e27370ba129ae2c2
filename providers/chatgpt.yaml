# Lets Codex and OpenCode use a ChatGPT subscription. `openshell agent login`
# makes the provider, and the gateway keeps its token fresh.
#
# Sources: the requests that Codex 0.177 and OpenCode 1.19 make.
id: chatgpt
display_name: ChatGPT subscription
description: Codex models on a ChatGPT plan, for coding agents
category: agent
inference_capable: true
credentials:
  - name: access_token
    description: Minted from the login's refresh token
    env_vars: [CHATGPT_ACCESS_TOKEN]
    required: true
    auth_style: bearer
    header_name: authorization
    refresh:
      strategy: oauth2_refresh_token
      token_url: https://auth.openai.com/oauth/token
endpoints:
  - host: chatgpt.com
    port: 443
    path: /backend-api/**
    protocol: rest
    enforcement: enforce
    rules:
      # Both POST and a WebSocket use this path.
      - allow: {method: "*", path: /backend-api/codex/responses}
      - allow: {method: POST, path: /backend-api/codex/responses/compact}
      - allow: {method: GET, path: /backend-api/codex/models}
      # Where the account is served, what its organisation requires, and its limits.
      - allow: {method: GET, path: /backend-api/wham/accounts/check}
      - allow: {method: GET, path: /backend-api/wham/config/bundle}
      - allow: {method: GET, path: /backend-api/wham/settings/user}
      - allow: {method: GET, path: /backend-api/wham/workspace-messages}
      - allow: {method: GET, path: /backend-api/wham/usage}
commands: [codex]
