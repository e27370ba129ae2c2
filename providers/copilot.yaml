# Lets the GitHub Copilot CLI look up its account, and call and list models.
# Repositories and the built-in GitHub MCP server are not allowed. The sources
# give the hosts but not the model paths, which come from public clients.
#
# Sources:
#   https://github.com/github/docs (under content/copilot:
#     reference/copilot-allowlist-reference.md,
#     how-tos/copilot-cli/set-up-copilot-cli/authenticate-copilot-cli.md)
#   https://github.com/github/copilot-cli (install.sh)
id: copilot
display_name: GitHub Copilot CLI
description: GitHub's coding agent, without access to repositories
category: agent
inference_capable: true
credentials:
  - name: token
    description: OAuth token, or fine-grained token with the Copilot Requests permission
    # The CLI also reads GH_TOKEN and GITHUB_TOKEN. Those are left to the github
    # profile, because two providers on one sandbox cannot share a variable.
    env_vars: [COPILOT_GITHUB_TOKEN]
    required: true
    auth_style: bearer
    header_name: authorization
discovery:
  credentials: [token]
endpoints:
  - host: api.github.com
    port: 443
    path: /user
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: GET, path: /user}
  # Not all of /copilot_internal: its token route would hand the sandbox a real token.
  - host: api.github.com
    port: 443
    path: /copilot_internal/user
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: GET, path: /copilot_internal/user}
  - host: api.githubcopilot.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /chat/completions}
      - allow: {method: POST, path: /v1/messages}
      # Both POST and a WebSocket use this path.
      - allow: {method: "*", path: /responses}
      - allow: {method: GET, path: /models}
  # One host per plan: individual, business, enterprise.
  - host: api.*.githubcopilot.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: POST, path: /chat/completions}
      - allow: {method: POST, path: /v1/messages}
      # Both POST and a WebSocket use this path.
      - allow: {method: "*", path: /responses}
      - allow: {method: GET, path: /models}
commands: [copilot]
binaries:
  # npm.
  - /**/node_modules/@github/copilot-linux*/copilot
  # The installer, as a user and as root.
  - /**/.local/bin/copilot
  - /usr/local/bin/copilot
