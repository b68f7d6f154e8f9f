#!/bin/sh
# Fails unless gen/ is what the protos generate. It changes nothing.
set -eu
cd "$(dirname "$0")/.."
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

npx buf generate --output "$fresh"
if ! diff --recursive --brief --exclude=openapi.go "$fresh/gen" gen; then
	echo "gen/ is stale; run make generate" >&2
	exit 1
fi
