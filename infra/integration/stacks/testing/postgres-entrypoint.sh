#!/bin/sh
# As much of the `postgres` image's behaviour as the shop example relies on.
set -e
chown postgres "$PGDATA"
chmod 700 "$PGDATA"
as_postgres="setpriv --reuid=postgres --regid=postgres --clear-groups"
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  $as_postgres initdb --pwfile="$POSTGRES_PASSWORD_FILE" --auth=scram-sha-256 --no-locale --encoding=UTF8
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
fi
exec $as_postgres postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c jit=off
