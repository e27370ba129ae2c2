# Every service reads its own section. docs/deploy.md lists the keys.
version: 1

gateway:
  home: /data
  listen: ":17670"
  peer_listen: ":17671"
  health_listen: 127.0.0.1:17679
  db_url_file: own/db-url
  tls:
    cert: certs/tls.crt
    key: certs/tls.key
    client_ca: certs/ca.crt
  service_ca: certs/ca.crt
  supervisor_address: gateway:17670
  credstore_address: credstore:7442
  audit_address: audit:7444
  prover_address: prover:7443
  drivers: ["docker=driver:7445"]

credstore:
  listen: ":7442"
  health_listen: 127.0.0.1:17679
  tls: &identity
    cert: certs/tls.crt
    key: certs/tls.key
    client_ca: certs/ca.crt
  backend: sql-transit
  db_url_file: own/db-url
  vault:
    addr: https://vault:8200
    cacert: certs/ca.crt
    auth: approle
    role: openshell-credstore
    secret_file: own/vault-secret-id

audit:
  dir: /data
  listen: ":7444"
  health_listen: 127.0.0.1:17679
  tls: *identity
  db_url_file: own/db-url

prover:
  listen: ":7443"
  health_listen: 127.0.0.1:17679
  tls: *identity
