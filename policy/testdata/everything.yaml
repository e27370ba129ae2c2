# Uses every field of the schema.
version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, /srv/données]
  read_write: [/tmp]
landlock: {compatibility: hard_requirement}
process: {run_as_user: 1000, run_as_group: sandbox}
network_policies:
  tracker:
    name: Issue tracker
    endpoints:
      - host: api.example.com
        ports: [443, 8443]
        path: /v1/**
        allowed_ips: [10.4.0.0/16]
        protocol: rest
        enforcement: enforce
        allow_encoded_slash: true
        request_body_credential_rewrite: true
        credential_binding: {provider: tracker}
        rules:
          - allow: {method: GET, path: /v1/**, query: {env: dev-*, v: {any: ["1", "2.*"]}}}
        deny_rules:
          - {method: "*", path: /v1/admin}
      - {host: db.example.com, port: 5432, protocol: tcp}
      - {host: mtls.example.com, port: 443, tls: skip, allow_uninspected_credentials: true}
      - {host: live.example.com, port: 443, protocol: websocket, access: full, websocket_credential_rewrite: true}
      - {host: "*.s3.example.com", port: 443, protocol: rest, access: read-only, credential_signing: sigv4, signing_service: s3, signing_region: eu-1}
      - host: graph.example.com
        port: 443
        protocol: graphql
        persisted_queries: allow_registered
        graphql_persisted_queries: {"0123": {operation_type: query, operation_name: Me, fields: [viewer]}}
        graphql_max_body_bytes: 1024
        rules: [{allow: {operation_type: query, operation_name: "List*", fields: [viewer]}}]
      - {host: rpc.example.com, port: 443, protocol: json-rpc, json_rpc: {max_body_bytes: 2048}, rules: [{allow: {method: eth_call}}]}
      - host: mcp.example.com
        port: 443
        protocol: mcp
        mcp: {versions: [2025-06-18], max_body_bytes: 4096, strict_tool_names: false, allow_all_known_mcp_methods: true}
        rules: [{allow: {tool: {any: [read, list]}}}]
        deny_rules: [{method: tools/call, params: {name: drop}}]
    binaries:
      - path: /usr/bin/curl
network_middlewares:
  mask:
    name: Mask tokens
    middleware: openshell/regex
    order: 10
    on_error: fail_closed
    endpoints: {include: ["*.example.com"], exclude: [mtls.example.com]}
    config: {mode: redact, extra: [1.5, true, null, "no", [], {}, [[a]]]}
