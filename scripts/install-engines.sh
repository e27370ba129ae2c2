#!/usr/bin/env bash
# Unpacks Debian 12's container engines into .tools/engines, for e2e/internal/testbed.
# They are not installed, because that would start services on this machine.
set -euo pipefail
cd "$(dirname "$0")/.."

common=(docker.io docker-registry busybox-static iptables) # Debian's packages. Docker's client drives both engines.
docker=(containerd runc tini)
podman=(podman crun conmon catatonit slirp4netns netavark aardvark-dns golang-github-containers-common)
case ${1:-all} in
  docker) packages=("${common[@]}" "${docker[@]}") ;;
  podman) packages=("${common[@]}" "${podman[@]}") ;;
  all) packages=("${common[@]}" "${docker[@]}" "${podman[@]}") ;;
  *)
    echo "usage: $0 [docker|podman|all]" >&2
    exit 2
    ;;
esac

scripts/install-packages.sh engines

root=$PWD/.tools/engines
missing=()
for package in "${packages[@]}"; do
  [[ -e $root/unpacked/$package ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Unpacking into .tools/engines: ${missing[*]}"
umask 022 # The rootless engine's user runs these too.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
download() { apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "${missing[@]}"; }
# The package lists may be absent or out of date.
if ! download 2>/dev/null; then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  download
fi

mkdir -p "$root/unpacked"
for package in "${missing[@]}"; do
  dpkg -x "$package"_*.deb "$root"
  # Installing would have made these links. The legacy variant asks least of the kernel.
  if [[ $package == iptables ]]; then
    for name in ip{,6}tables{,-save,-restore}; do
      ln -sf xtables-legacy-multi "$root/usr/sbin/$name"
    done
  fi
  touch "$root/unpacked/$package"
done
