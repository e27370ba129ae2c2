# shellcheck shell=sh
# Starts PostgreSQL, on TLS only. The first start gives each service a database and an account of its own.
set -eu

if [ ! -d /data/cluster ]; then
  rm -rf /data/new
  initdb --pgdata=/data/new --username=postgres --encoding=UTF8 --locale=C
  printf 'local all postgres trust\nhostssl sameuser all all scram-sha-256\n' >/data/new/pg_hba.conf
  for service in gateway credstore audit; do
    printf "CREATE ROLE %s LOGIN PASSWORD '%s'\n" $service "$(cat /own/$service)"
    printf 'CREATE DATABASE %s OWNER %s\n' $service $service
  done | postgres --single -D /data/new -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null
  mv /data/new /data/cluster
fi
exec postgres -D /data/cluster -c listen_addresses='*' -c unix_socket_directories=/tmp \
  -c ssl=on -c ssl_cert_file=/certs/tls.crt -c ssl_key_file=/certs/tls.key
