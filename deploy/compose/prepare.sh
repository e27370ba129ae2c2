#!/usr/bin/env bash
# Makes what compose.yaml needs, in state/ and .env: certificates, passwords and folders. It overwrites nothing.
# Its arguments go to `openshell certs init`, such as --host gateway.example.com.
set -euo pipefail
cd -P "$(dirname "$0")"

fail() {
  echo "prepare.sh: $1" >&2
  exit 1
}
bin=${OPENSHELL_BIN:-../../bin}
socket=${DOCKER_HOST:-unix:///var/run/docker.sock}
socket=${socket#unix://}
[[ -x $bin/openshell ]] || fail "$bin/openshell is missing; run \`make build\` first"
[[ -S $socket ]] || fail "Docker has no socket at $socket; start it, or set DOCKER_HOST to its unix:// address"
[[ ! -e state && ! -e .env ]] || fail "state/ or .env is there already. To begin again and lose everything, run \`docker compose down\` and remove both"

umask 077
trap '[[ -e .env ]] || rm -rf state' EXIT
"$bin/openshell" certs init --dir state/certs --server postgres --server vault "$@" >/dev/null
"$bin/openshell" certs user admin --admin --dir state/certs >/dev/null

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
mkdir -p state/data/{audit,driver,postgres,vault} state/secrets/{gateway,credstore,audit,postgres,vault}
for service in gateway credstore audit; do
  password=$(random)
  echo "$password" >"state/secrets/postgres/$service"
  echo "postgres://$service:$password@postgres/$service?sslmode=verify-full&sslrootcert=/etc/openshell/certs/ca.crt" >"state/secrets/$service/db-url"
done
random >state/secrets/vault/secret-id
cp state/secrets/vault/secret-id state/secrets/credstore/vault-secret-id

# The containers run as you, so that they can read these files. None runs as root.
user=$(id -u):$(id -g)
((EUID != 0)) || user=65532:65532
echo "postgres:x:$user::/data:/bin/sh" >state/passwd
((EUID != 0)) || chown -R "$user" state/{passwd,data,secrets} state/certs/{gateway,credstore,audit,prover,driver,postgres,vault}
chmod a+r openshell.yaml postgres.sh vault.sh

cat >.env <<END
OPENSHELL_COMPOSE='$PWD'
OPENSHELL_USER=$user
OPENSHELL_DOCKER_SOCKET='$socket'
OPENSHELL_DOCKER_GROUP=$(stat -L -c %g "$socket")
END
echo "Now run:
  docker compose up --build --wait
  openshell gateway add https://localhost:17670,https://localhost:17680 --name trial --certs $PWD/state/certs/users/admin"
