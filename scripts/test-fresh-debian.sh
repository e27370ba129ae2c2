#!/usr/bin/env bash
# Runs the README's `make demo` and `make test`, or the make targets given, on a clone of HEAD in a new Debian 12 root.
# The root starts with make, git and certificates. It is lent this machine's Go with its caches, its names and
# authorities, and its micromamba. It uses this machine's package mirror, or MIRROR.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ${1:-} != --in-namespace ]]; then
  scripts/install-packages.sh fresh-debian
  work=$(mktemp -d)
  trap 'scripts/as-root.sh rm -rf --one-file-system "$work"' EXIT
  # shellcheck disable=SC2016 # apt fills these in
  mirror=${MIRROR:-$(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' | awk '$1 == "bookworm" { print $2; exit }')}
  scripts/as-root.sh debootstrap --variant=minbase --include=make,git,ca-certificates bookworm "$work/root" ${mirror:+"$mirror"} >"$work/log" ||
    { tail "$work/log" && exit 1; }
  git clone -q --no-local . "$work/clone"
  (($# > 0)) || set -- demo test
  scripts/as-root.sh unshare --mount --pid --fork --kill-child "$PWD/scripts/test-fresh-debian.sh" --in-namespace "$work" \
    "$(go env GOROOT)" "$(go env GOMODCACHE)" "$(go env GOCACHE)" "$@"
  exit
fi

work=$2 root=$2/root goroot=$3 modules=$4 cache=$5
shift 5

lend() {
  mkdir -p "$root$2"
  mount --rbind "$1" "$root$2"
}

# Not chroot: the kernel gives no user namespace to a process in one.
mount --bind "$root" "$root"
lend /dev /dev
lend /sys /sys
lend "$goroot" "$goroot"
lend "$modules" "$modules"
lend "$cache" "$cache"
mount -t proc proc "$root/proc"
cp -r "$work/clone" "$root/srv/openshell"
cp /etc/hosts /etc/resolv.conf "$root/etc/"
cp -rL /usr/local/share/ca-certificates "$root/usr/local/share/"
if micromamba=$(command -v micromamba); then
  cp "$micromamba" "$root/usr/local/bin/"
fi
# A package's service would listen on this machine's network.
printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
cd "$root"
pivot_root . mnt
umount --lazy /mnt
cd /srv/openshell
hash -r

bundle=/etc/ssl/certs/ca-certificates.crt
# shellcheck disable=SC2016 # for the shell inside
exec env -i HOME=/root LANG=C.UTF-8 CI=true PATH="$goroot/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
  GOMODCACHE="$modules" GOCACHE="$cache" SSL_CERT_FILE=$bundle NODE_EXTRA_CA_CERTS=$bundle \
  bash -ec 'update-ca-certificates >/dev/null
    for target; do echo "== [${SECONDS}s] make $target"; make "$target"; done; echo "== [${SECONDS}s] passed"' fresh "$@"
