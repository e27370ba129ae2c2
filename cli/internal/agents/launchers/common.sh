# shellcheck shell=sh

# Writes standard input to a file, unless an earlier run has.
seed() {
  mkdir -p "${1%/*}"
  test -s "$1" || cat >"$1"
}

# Writes standard input to a file that differs between sandboxes, though they share a home.
own() {
  mkdir -p "${1%/*}"
  (umask 077 && cat >"/tmp/.$0-auth.json")
  ln -sfn "/tmp/.$0-auth.json" "$1"
}

# Agents run their commands in login shells, and /etc/profile overwrites PATH.
export SANDBOX_PATH="$PATH"
seed "$HOME/.profile" <<'END'
PATH=${SANDBOX_PATH:-$PATH}
END
