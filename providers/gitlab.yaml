# Lets git clone and fetch from gitlab.com, and glab read the REST and GraphQL
# APIs. No deny rule covers a push, so a rule in your own policy can allow a push to
# one repository. Reading covers all that the token can see, CI/CD variables
# included: give it a low role and only the read_api and read_repository scopes.
#
# Sources:
#   https://github.com/gitlabhq/gitlabhq (doc/api/rest/_index.md,
#     doc/api/rest/authentication.md, config/routes/git_http.rb)
#   https://man.freebsd.org/cgi/man.cgi?manpath=freebsd-ports&query=glab-auth-login&sektion=1
id: gitlab
display_name: GitLab
description: Clone, fetch and read-only API access on gitlab.com
category: source_control
credentials:
  - name: token
    description: Personal, project or group access token
    env_vars: [GITLAB_TOKEN, GITLAB_ACCESS_TOKEN]
    required: true
    # For the API. git uses Authorization, which is always allowed.
    auth_style: header
    header_name: private-token
discovery:
  credentials: [token]
endpoints:
  - host: gitlab.com
    port: 443
    protocol: rest
    enforcement: enforce
    rules:
      # Groups can be nested. GitLab redirects the first request to the
      # name that ends in .git, so the POST can insist on that ending.
      - allow: {method: GET, path: "/**/info/refs", query: {service: git-upload-pack}}
      - allow: {method: POST, path: "/**/*.git/git-upload-pack"}
  - host: gitlab.com
    port: 443
    path: /api/v4/**
    protocol: rest
    enforcement: enforce
    access: read-only
    # Projects, branches and files are named like group%2Fproject.
    allow_encoded_slash: true
    # Allows are pooled, and the one for git would match some API paths too.
    deny_rules:
      - {method: POST, path: "/api/v4/**/git-upload-pack"}
  - host: gitlab.com
    port: 443
    # Matches /api/graphql with and without the trailing slash that glab adds.
    path: /api/graphql/**
    protocol: graphql
    enforcement: enforce
    access: read-only
commands: [git, glab]
binaries:
  # git-remote-https matches as a child of git.
  - /usr/bin/git
  - /usr/local/bin/git
  - /usr/bin/glab
  - /usr/local/bin/glab
