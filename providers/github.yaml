# Lets git clone and fetch from github.com, and gh read the REST and GraphQL
# APIs. Pushes and API writes are not allowed. There is no deny rule, so a rule
# in your own policy can allow a push to one repository.
#
# Sources:
#   https://github.com/github/docs (under content:
#     rest/authentication/authenticating-to-the-rest-api.md,
#     graphql/guides/forming-calls-with-graphql.md)
#   https://github.com/cli/cli (pkg/cmd/root/help_topic.go)
id: github
display_name: GitHub
description: Clone, fetch and read-only API access on github.com
category: source_control
credentials:
  - name: token
    description: GitHub access token
    env_vars: [GITHUB_TOKEN, GH_TOKEN]
    required: true
    # git sends the token in the same header, as a Basic password.
    auth_style: bearer
    header_name: authorization
discovery:
  credentials: [token]
endpoints:
  - host: github.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      - allow: {method: GET, path: "/*/*/info/refs", query: {service: git-upload-pack}}
      - allow: {method: POST, path: "/*/*/git-upload-pack"}
  - host: api.github.com
    port: 443
    protocol: rest
    enforcement: enforce
    access: read-only
  - host: api.github.com
    port: 443
    path: /graphql
    protocol: graphql
    enforcement: enforce
    access: read-only
commands: [git, gh]
binaries:
  # git-remote-https matches as a child of git.
  - /usr/bin/git
  - /usr/local/bin/git
  - /usr/bin/gh
  - /usr/local/bin/gh
