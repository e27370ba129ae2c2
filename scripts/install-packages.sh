#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a make target needs and this machine lacks.
set -euo pipefail

# Each entry is a package and a file that shows it is there. Sandboxes see only
# the system's folders, so a copy elsewhere on PATH would not do.
z3=("libz3-4:/usr/lib/$(uname -m)-linux-gnu/libz3.so.4")
demo=("${z3[@]}" curl:/usr/bin/curl python3-pip:/usr/bin/pip ca-certificates:/etc/ssl/certs/ca-certificates.crt)
node=(nodejs:/usr/bin/node npm:/usr/bin/npm)
venv=('python3-venv:/usr/lib/python3*/ensurepip')
case ${1:-} in
  demo) needs=("${demo[@]}") ;;
  test)
    needs=("${demo[@]}" "${node[@]}" gcc:/usr/bin/gcc libc6-dev:/usr/include/stdio.h git:/usr/bin/git
      default-jdk-headless:/usr/bin/javac musl-tools:/usr/bin/musl-gcc tmux:/usr/bin/tmux procps:/usr/bin/ps
      'postgresql:/usr/lib/postgresql/*/bin/initdb' make:/usr/bin/make openssl:/usr/bin/openssl
      openssh-client:/usr/bin/ssh rsync:/usr/bin/rsync "${venv[@]}" rsyslog:/usr/sbin/rsyslogd
      'rsyslog-gnutls:/usr/lib/*/rsyslog/lmnsd_gtls.so' e2fsprogs:/sbin/mke2fs iproute2:/sbin/ip)
    ;;
  engines)
    # install-engines.sh unpacks the engines themselves: installing them would start services.
    lib=/usr/lib/$(uname -m)-linux-gnu
    needs=(uidmap:/usr/bin/newuidmap util-linux:/usr/bin/nsenter mount:/bin/mount netbase:/etc/protocols
      "libcap2:${lib#/usr}/libcap.so.2" "libdevmapper1.02.1:${lib#/usr}/libdevmapper.so.1.02.1"
      "libglib2.0-0:$lib/libglib-2.0.so.0" "libgpgme11:$lib/libgpgme.so.11" "libseccomp2:$lib/libseccomp.so.2"
      "libslirp0:$lib/libslirp.so.0" "libsubid4:$lib/libsubid.so.4" "libsystemd0:$lib/libsystemd.so.0"
      "libyajl2:$lib/libyajl.so.2" "libip4tc2:$lib/libip4tc.so.2" "libip6tc2:$lib/libip6tc.so.2"
      "libxtables12:$lib/libxtables.so.12")
    ;;
  vm) needs=(qemu-system-x86:/usr/bin/qemu-system-x86_64 e2fsprogs:/sbin/mke2fs zstd:/usr/bin/zstd xz-utils:/usr/bin/xz) ;;
  vm-kernel)
    needs=(gcc:/usr/bin/gcc libc6-dev:/usr/include/stdio.h make:/usr/bin/make flex:/usr/bin/flex bison:/usr/bin/bison
      bc:/usr/bin/bc libelf-dev:/usr/include/libelf.h xz-utils:/usr/bin/xz)
    ;;
  libkrun) needs=(gcc:/usr/bin/gcc libc6-dev:/usr/include/stdio.h libcap-ng-dev:/usr/include/cap-ng.h) ;;
  bench)
    needs=("${z3[@]}" "${node[@]}" bubblewrap:/usr/bin/bwrap socat:/usr/bin/socat ripgrep:/usr/bin/rg git:/usr/bin/git
      gcc:/usr/bin/cc libc6-dev:/usr/include/stdio.h squid-openssl:/usr/lib/squid/security_file_certgen)
    ;;
  bench-fleet) needs=('postgresql:/usr/lib/postgresql/*/bin/initdb') ;;
  bench-prover) needs=("${z3[@]}" z3:/usr/bin/z3) ;;
  fresh-debian) needs=(debootstrap:/usr/sbin/debootstrap) ;;
  lint) needs=("${node[@]}" "${venv[@]}" shellcheck:/usr/bin/shellcheck) ;;
  *)
    echo "usage: $0 demo|test|engines|vm|vm-kernel|libkrun|bench|bench-fleet|bench-prover|fresh-debian|lint" >&2
    exit 2
    ;;
esac

missing=()
for need in "${needs[@]}"; do
  compgen -G "${need#*:}" >/dev/null || missing+=("${need%%:*}")
done
((${#missing[@]} > 0)) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu. Install your system's counterparts of: ${missing[*]}" >&2
  exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
if [[ " ${missing[*]} " == *" squid-openssl "* && -d /run/systemd/system && ! -e /usr/sbin/squid ]]; then
  echo "The benchmark starts its own Squid, so the package's service is masked. To use it: systemctl unmask squid"
  "${as_root[@]}" systemctl mask squid.service
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}"
