# Lets Claude Code send messages, count tokens, list models and read its
# organisation's settings. Give it an API key or a token from
# `claude setup-token`; signing in from inside the sandbox is not allowed.
#
# Sources:
#   https://docs.claude.com/zh-CN/docs/claude-code/network-config
#   https://platform.claude.com/docs/en/api/overview
#   https://github.com/anthropics/claude-code-action (docs/setup.md)
id: claude-code
display_name: Claude Code
description: Anthropic's coding agent, with an API key or a subscription token
category: agent
inference_capable: true
credentials:
  - name: api_key
    description: API key from the Claude Console
    env_vars: [ANTHROPIC_API_KEY]
    auth_style: header
    header_name: x-api-key
  - name: oauth_token
    description: Subscription token from `claude setup-token`
    env_vars: [CLAUDE_CODE_OAUTH_TOKEN]
    auth_style: bearer
    header_name: authorization
discovery:
  credentials: [api_key, oauth_token]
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
      # Not in the sources above: the connectivity check, and the limits that
      # an organisation sets for its members.
      - allow: {method: GET, path: /api/hello}
      - allow: {method: GET, path: /api/claude_code/settings}
      - allow: {method: GET, path: /api/claude_code/policy_limits}
commands: [claude]
binaries:
  # npm. The file is called claude.exe on Linux too.
  - /**/node_modules/@anthropic-ai/claude-code/bin/claude.exe
  - /**/node_modules/@anthropic-ai/claude-code-linux-*/claude
  # The installer names each file after its version.
  - /**/.local/share/claude/versions/*
  - /usr/bin/claude
  - /usr/local/bin/claude
