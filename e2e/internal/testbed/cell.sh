# shellcheck shell=sh
# Furnishes an engine's new mount and cgroup namespaces, and holds them until it is killed.
set -eu
dir=$1 kind=$2 tools=$3

# A fresh /sys shows the test network, and the cell's cgroups as the root ones.
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  name=${controllers#name=}
  target=/sys/fs/cgroup/${name:-unified}
  mkdir "$target"
  case $controllers in
    "") mount -t cgroup2 none "$target" ;;
    name=*) mount -t cgroup -o "none,$controllers" none "$target" ;;
    *) mount -t cgroup -o "$controllers" none "$target" ;;
  esac
done </proc/self/cgroup

# Engines write to all of these, whatever they are told.
mkdir "$dir/etc.work"
mount -t overlay -o "lowerdir=/etc,upperdir=$dir/etc,workdir=$dir/etc.work" overlay /etc
for target in /run /var/lib /opt; do
  mount -t tmpfs -o mode=755 tmpfs "$target"
done
mount -t tmpfs tmpfs /dev/shm

if [ "$kind" = docker ]; then
  # dockerd would raise these for the whole machine.
  for name in root_maxkeys root_maxbytes; do
    cat "/proc/sys/kernel/keys/$name" >"/run/$name"
    mount --bind "/run/$name" "/proc/sys/kernel/keys/$name"
  done
else
  # Podman's Docker API looks for the init program here, whatever containers.conf says.
  install -D "$tools/usr/bin/catatonit" /run/libexec/podman/catatonit
  mount -t overlay -o "lowerdir=/run/libexec:/usr/libexec" overlay /usr/libexec
fi

# slirp4netns needs the device open to users, as udev leaves it.
if [ "$kind" = podman-rootless ] && [ -e /dev/net/tun ]; then
  mknod -m 666 /run/tun c 10 200
  mount --bind /run/tun /dev/net/tun
fi

mount --make-rshared /
touch "$dir/furnished"
exec sleep infinity
