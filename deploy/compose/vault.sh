# shellcheck shell=sh
# Starts Vault and unseals it. The first start sets up the transit engine and the credential store's login.
# The unseal key and the root token stay on this machine, which will do only for a trial.
set -eu
umask 077
export HOME=/tmp VAULT_ADDR=https://127.0.0.1:8200 VAULT_CACERT=/certs/ca.crt

cat >/tmp/server.hcl <<'END'
api_addr      = "https://vault:8200"
disable_mlock = true
storage "file" { path = "/data/store" }
listener "tcp" {
  address       = "0.0.0.0:8200"
  tls_cert_file = "/certs/tls.crt"
  tls_key_file  = "/certs/tls.key"
}
END
vault server -config=/tmp/server.hcl &
server=$!
trap 'kill $server; wait $server; exit 0' TERM

# Its exit status does not tell a new Vault from one that is not listening yet.
until initialised=$(vault status -format=json 2>/dev/null | grep '"initialized"'); do
  kill -0 $server
  sleep 1
done
case $initialised in *false*)
  # An init that fails must not empty the file.
  vault operator init -key-shares=1 -key-threshold=1 >/own/keys.new
  mv /own/keys.new /own/keys
  ;;
esac
field() { sed -n "s/^$1: //p" /own/keys | tr -d '\n'; }
field 'Unseal Key 1' | vault write sys/unseal key=- >/dev/null

if [ ! -e /data/set-up ]; then
  VAULT_TOKEN=$(field 'Initial Root Token')
  export VAULT_TOKEN
  # After a start that was cut short, these are there already.
  vault secrets enable transit || vault read sys/mounts/transit >/dev/null
  vault auth enable approle || vault read sys/auth/approle >/dev/null
  vault policy write openshell - <<'END'
path "transit/keys/openshell"        { capabilities = ["create", "read", "update"] }
path "transit/keys/openshell/rotate" { capabilities = ["update"] }
path "transit/encrypt/openshell"     { capabilities = ["update"] }
path "transit/decrypt/openshell"     { capabilities = ["update"] }
END
  role=auth/approle/role/credstore
  vault write $role role_id=openshell-credstore token_policies=openshell token_ttl=1h
  vault write $role/custom-secret-id secret_id=@/own/secret-id >/dev/null ||
    vault write -field=secret_id_accessor $role/secret-id/lookup secret_id=@/own/secret-id >/dev/null
  touch /data/set-up
fi
touch /tmp/ready
wait $server
