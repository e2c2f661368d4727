# The steps that `baton setup` runs on a host, as root. It sends this file with one call added, such as `probe`.
# Each step can be repeated, and moves what it made into place only once that is whole.
set -euo pipefail
umask 022
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"

# The tests set this to a folder of their own.
root=${BATON_SETUP_ROOT:-}
base=$root/opt/baton
settings=$root/etc/baton/baton.env
redis_settings=$root/etc/baton/redis.env

# The client reads only lines with this prefix, since a login shell may print others.
fact() { printf 'baton:%s=%s\n' "$1" "$2"; }
file_fact() { [ ! -f "$2" ] || fact "$1" "$(base64 -w0 "$2")"; }
fail() { echo "$1" >&2 && exit 1; }
has() { command -v "$1" >/dev/null; }

# From here on the step runs to its end even if the connection is lost, and a later run waits for it.
hold_lock() {
  trap '' HUP PIPE
  mkdir -p "$base"
  exec 9>"$base/.lock"
  flock --wait 1800 9 || fail "Another baton setup is still at work on this host."
}

replace_link() {
  ln -sfn "$1" "$2.new"
  mv -T "$2.new" "$2"
}

# Stores standard input, which holds secrets.
replace_file() {
  mkdir -p "${1%/*}"
  (umask 077 && cat >"$1.new")
  sync "$1.new"
  mv -T "$1.new" "$1"
}

probe_docker() {
  [ -S "$root/var/run/docker.sock" ] || return 0
  fact docker-group "$(stat -L -c %G "$root/var/run/docker.sock")"
  local docker=(timeout 30 docker --host "unix://$root/var/run/docker.sock")
  fact docker-version "$("${docker[@]}" version --format '{{.Server.Version}}' 2>/dev/null)"
  fact containers "$("${docker[@]}" ps --quiet 2>/dev/null | wc -l)"
}

probe() {
  local name path
  [ ! -f "$root/etc/os-release" ] || (. "$root/etc/os-release" && fact os "${ID:-}" && fact os-version "${VERSION_ID:-}")
  fact kernel "$(uname -s)"
  fact machine "$(uname -m)"
  [ "$(uname -s)" = Linux ] && [ -d "$root/run/systemd/system" ] || return 0
  fact systemd yes
  fact free-kb "$(df -Pk "$root/opt" | awk 'NR == 2 { print $4 }')"
  for name in apt-get dockerd docker redis-server valkey-server nft ip iptables ssh python3 apparmor_parser update-ca-certificates; do
    ! has "$name" || fact program "$name"
  done
  [ "$(cat "$root/sys/module/apparmor/parameters/enabled" 2>/dev/null)" != Y ] || fact apparmor yes
  [ ! -f "$base/.installing" ] || fact unfinished "$(cat "$base/.installing")"
  probe_docker
  for path in "$root/usr/local/bin/node" "$root/usr/bin/node" "$(command -v node || true)"; do
    [ ! -x "$path" ] || fact node "$("$path" --version 2>/dev/null) $(readlink -f "$path")"
  done
  [ -L "$base/bin/node" ] || [ ! -x "$base/bin/node" ] || fact own-node "$("$base/bin/node" --version 2>/dev/null)"
  [ ! -x "$root/usr/local/bin/baton" ] || fact version "$("$root/usr/local/bin/baton" --version 2>/dev/null)"
  [ ! -L "$base/current" ] || fact current "$(basename "$(readlink "$base/current")")"
  for path in "$base"/builds/*/; do [ ! -d "$path" ] || fact build "$(basename "$path")"; done
  # Ports come before units, so that a Baton which starts meanwhile is not taken for another program.
  fact ports "$(cat "$root"/proc/net/tcp{,6} 2>/dev/null | awk '$4 == "0A" { sub(/.*:/, "", $2); printf "%s ", $2 }')"
  for name in baton baton@api baton@worker baton@edge baton-redis; do
    if systemctl is-active --quiet "$name" || systemctl is-enabled --quiet "$name" 2>/dev/null; then fact unit "$name"; fi
  done
  fact addresses "$(hostname -I 2>/dev/null)"
  file_fact settings "$settings"
  file_fact redis-settings "$redis_settings"
}

# Baton runs a Redis of its own, and the nftables service flushes every firewall rule when it starts or stops.
unwanted_units=()

release_units() {
  local unit
  for unit in "${unwanted_units[@]}"; do
    systemctl unmask --quiet --runtime "$unit" || true
    systemctl disable --quiet "$unit" 2>/dev/null || true
  done
}

install_packages() {
  hold_lock
  local name log=$base/packages.log
  local apt=(apt-get --quiet --yes -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold)
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  echo "$*" >"$base/.installing"
  trap release_units EXIT
  for name in "$@"; do
    case $name in redis-server | nftables) unwanted_units+=("$name.service") && systemctl mask --quiet --runtime "$name.service" ;; esac
  done
  dpkg --configure --pending --force-confold >"$log" 2>&1 </dev/null || true
  # A new server often runs an update of its own, whose lock apt does not wait for. Any other failure is passed over,
  # since one broken source fails the update though the others may have all that is needed.
  for _ in $(seq 120); do
    "${apt[@]}" update >>"$log" 2>&1 </dev/null && break
    tail -n 5 "$log" | grep -q 'Could not get lock' || break
    sleep 5
  done
  # Nothing that is installed may be removed, since that could be a running engine.
  "${apt[@]}" install --no-install-recommends --no-remove "$@" >>"$log" 2>&1 </dev/null ||
    fail "$(tail -n 5 "$log")"$'\n'"All of apt's output is in $log."
  release_units
  trap - EXIT
  rm "$base/.installing"
}

link_node() {
  mkdir -p "$base/bin"
  replace_link "$1" "$base/bin/node"
}

# A lost connection may leave an upload waiting for hours, so uploads take no lock and each has a folder of its own.
begin_upload() {
  mkdir -p "$base/bin" "$base/builds"
  find "$base" -maxdepth 1 -name '.upload.*' -mmin +60 -exec rm -rf {} +
  upload=$(mktemp -d "$base/.upload.XXXXXX")
  trap 'rm -rf "$upload"' EXIT
}

# Reads the program in gzip's format, or with an argument, that file of a .tar.gz.
receive_node() {
  begin_upload
  if [ $# = 0 ]; then gzip -dc; else tar -xzO "$1"; fi >"$upload/node"
  chmod 755 "$upload/node"
  "$upload/node" --version >/dev/null 2>&1 || return 0
  sync "$upload/node"
  mv -T "$upload/node" "$base/bin/node"
  fact runs yes
}

receive_build() {
  begin_upload
  tar -xz --no-same-owner --touch -C "$upload"
  chmod 755 "$upload"
  sync --file-system "$upload"
  [ -d "$base/builds/$1" ] || mv -T "$upload" "$base/builds/$1"
}

# The processes of the API and the worker under `baton serve`.
role_processes() {
  local status
  for status in $(grep -ls "^PPid:[[:space:]]$(systemctl show --property MainPID --value baton)\$" /proc/[0-9]*/status); do
    if grep -qszxE 'api|worker' "${status%status}cmdline"; then echo "${status%/status}"; fi
  done
}

# Returns once the old API and worker have gone, so that the client checks the new ones.
reload_all_roles() {
  local old process tick
  old=$(role_processes)
  for tick in $(seq 0 899); do
    # A Baton that is still starting ignores the signal, so it is repeated.
    ((tick % 150)) || systemctl reload baton
    for process in $old; do [ ! -d "$process" ] || { sleep 0.2 && continue 2; }; done
    return 0
  done
  fail "Baton did not reload. The reason is in: journalctl -u baton"
}

start_or_upgrade() {
  systemctl enable --quiet "$1"
  if ! systemctl is-active --quiet "$1"; then
    systemctl restart "$1"
  elif [ "$1" = baton ]; then
    reload_all_roles
  elif [ "$1" = baton@edge ]; then
    systemctl reload "$1"
  else
    systemctl restart "$1"
  fi
}

# activate BUILD SETTINGS UNIT...: SETTINGS is the new settings file in base64, or empty to leave that alone.
activate() {
  hold_lock
  local build=$base/builds/$1 new_settings=$2 unit
  shift 2
  "$base/bin/node" "$build/dist/baton.js" --version >/dev/null
  id baton >/dev/null 2>&1 || useradd --system --user-group --home-dir /var/lib/baton --shell /usr/sbin/nologin baton
  # An engine that runs is left as it is. The units start it at boot.
  systemctl is-active --quiet docker || [ -S "$root/var/run/docker.sock" ] || systemctl enable --quiet --now docker
  [ -z "$new_settings" ] || base64 -d <<<"$new_settings" | replace_file "$settings"
  [ -f "$settings" ] || echo "# Baton's settings, as NAME=VALUE. To apply a change, restart its units." | replace_file "$settings"
  mkdir -p "$root/usr/local/bin" "$root/etc/systemd/system"
  # Debian 12's install puts its backups in the current folder, and fails if that is on another file system.
  (cd "$root/etc/systemd/system" && install --compare --backup=simple --mode=644 "$build"/dist/systemd/*.service .)
  systemctl daemon-reload
  # The newest builds are kept below. The one that runs must count as newer than uploads that were never started.
  [ ! -d "$base/current" ] || touch "$base/current/"
  touch "$build"
  replace_link "$build" "$base/current"
  replace_link "$base/current/dist/baton.js" "$root/usr/local/bin/baton"
  fact time "$(date +%s)"
  for unit in "$@"; do start_or_upgrade "$unit"; done
  # The last builds stay, for going back and for edge processes that are still finishing their streams.
  ls -dt "$base"/builds/*/ | tail -n +4 | { grep -vFx "$build/" || true; } | xargs -r -d '\n' rm -rf
}

read_token() { file_fact token "$root$1/token"; }

# Baton makes the key when it first needs one. A hard link fails if the file exists, so both end up with the same.
read_secret_key() {
  local key=$root$1/secret-key
  if [ ! -f "$key" ]; then
    od -An -N32 -tx1 /dev/urandom | tr -d ' \n' | replace_file "$key.setup"
    chown --reference="$root$1" "$key.setup"
    ln "$key.setup" "$key" 2>/dev/null || true
    rm "$key.setup"
  fi
  file_fact secret-key "$key"
}

address_toward() { fact address "$(ip -4 route get "$1" | sed -n 's/.* src \([0-9.]*\).*/\1/p')"; }

# share_redis SETTINGS: the gateway's settings in base64. Those that it already has are kept.
share_redis() {
  hold_lock
  [ -f "$redis_settings" ] || base64 -d <<<"$1" | replace_file "$redis_settings"
  systemctl enable --quiet --now baton-redis
  file_fact redis-settings "$redis_settings"
}

# can_connect HOST PORT: tries for half a minute or so, since the server may be starting.
can_connect() {
  local give_up=$((SECONDS + 30))
  until timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null; do
    ((SECONDS < give_up)) || return 0
    sleep 0.3
  done
  fact connected yes
}

# unit_states SINCE UNIT...: which have given up, how often systemd or Baton restarted a process, and what they logged.
unit_states() {
  local since=$1 unit log
  shift
  for unit in "$@"; do
    ! systemctl is-failed --quiet "$unit" || fact failed "$unit"
    log=$(journalctl --quiet --unit "$unit" --since "@$since" --output cat || true)
    fact crashes "$(grep -cE 'Scheduled restart job|will be restarted|is being restarted' <<<"$log")"
    fact log "$(tail -n 20 <<<"$log" | base64 -w0)"
  done
}
