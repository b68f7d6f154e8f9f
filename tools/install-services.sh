#!/bin/sh
# Installs whichever of PostgreSQL and Redis is missing. The tests and the local cluster start their own
# servers from these programs, so no system daemon is left running. It looks where internal/testing/testenv does.
set -eu

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/services

has() {
	command -v "$1" >/dev/null 2>&1 && return
	for dir in /usr/lib/postgresql/*/bin "$prefix/bin"; do
		[ -x "$dir/$1" ] && return
	done
	return 1
}

# Debian and conda-forge use the same package names.
missing() {
	{ has initdb && has postgres; } || echo postgresql
	has redis-server || echo redis-server
}

# Debian's packages start their daemons unless policy-rc.d forbids it, and enable them for the next boot.
from_debian() (
	policy=/usr/sbin/policy-rc.d
	if [ ! -e "$policy" ]; then
		trap 'rm -f "$policy"' EXIT
		trap 'exit 1' HUP INT TERM
		printf '#!/bin/sh\nexit 101\n' >"$policy"
		chmod +x "$policy"
	fi
	export DEBIAN_FRONTEND=noninteractive
	apt-get update -qq || exit
	apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" || exit
	for service in "$@"; do
		update-rc.d "$service" disable || echo "$service may start at the next boot." >&2
	done
)

from_conda_forge() {
	verb=create
	[ -d "$prefix/conda-meta" ] && verb=install
	micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# shellcheck disable=SC2046 # The package names are split on purpose.
set -- $(missing)
[ $# -eq 0 ] && exit 0

if [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null 2>&1; then
	from_debian "$@"
elif command -v micromamba >/dev/null 2>&1; then
	from_conda_forge "$@"
fi

if [ -n "$(missing)" ]; then
	cat >&2 <<MESSAGE
Missing: $(missing | xargs).
Install PostgreSQL 15 or later (initdb, postgres) and Redis 7 or later (redis-server), and put them on PATH.
Or run this script again as root on Debian or Ubuntu, or with micromamba on PATH.
MESSAGE
	exit 1
fi
