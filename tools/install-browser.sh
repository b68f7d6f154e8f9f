#!/bin/sh
# Installs Chromium for the tests of the console and of the TypeScript SDK, unless ITX_TEST_BROWSER or PATH has one.
set -eu

command -v "${ITX_TEST_BROWSER:-chromium}" >/dev/null 2>&1 && exit 0

if [ -z "${ITX_TEST_BROWSER:-}" ] && [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null 2>&1; then
	export DEBIAN_FRONTEND=noninteractive
	apt-get update -qq
	exec apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 chromium
fi

echo "Missing: Chromium. Put chromium on PATH, or set ITX_TEST_BROWSER to the program of Chromium or Chrome." >&2
exit 1
