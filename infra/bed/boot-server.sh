# Process 1 of a server's namespaces. It lays this machine's root under the server's own changes, and becomes systemd.
# Usage: boot-server.sh FOLDER NAME. The server cannot change this machine's files, kernel settings or control groups.
set -eu
folder=$1 name=$2 root=$1/root

echo "$name" >/proc/sys/kernel/hostname
mount -t overlay -o "lowerdir=/,upperdir=$folder/changes,workdir=$folder/work" overlay "$root"
cd "$root"

mount -t proc proc proc
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup

mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do cp -a "/dev/$device" dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t tmpfs tmpfs dev/shm
mount -t tmpfs tmpfs tmp

# The test reaches Docker's socket in /run from outside, and Docker cannot keep its layers on an overlay.
rm -rf "$folder/run"
for path in run var/lib/docker var/lib/containerd var/log; do
  mkdir -p "$folder/$path" "$path"
  mount --bind "$folder/$path" "$path"
done

mkdir -p .old
pivot_root . .old
umount -l /.old
[ ! -f /first-boot.sh ] || { sh -e /first-boot.sh && rm /first-boot.sh; }
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-syslog,-audit_control,-audit_read \
  env -i container=baton-bed /lib/systemd/systemd --unit=multi-user.target
