#!/bin/sh
# Runs the static checks: check.sh PYTHON, where that Python has the SDK's dependencies.
# Needs ruff, mypy, and a `python3` that has grpcio-tools.
set -eu
cd "$(dirname "$0")"
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

ruff format --diff
ruff check
mypy --python-executable "$1"

python3 generate.py "$fresh"
for file in "$fresh"/*; do
	# Builds of protoc differ in the version that they write.
	if ! diff -I 'Protobuf Python Version' -I '^    [0-9]*,$' "$file" "src/itx/${file##*/}" >/dev/null; then
		echo "sdk/python/src/itx/${file##*/} is stale; run make generate" >&2
		exit 1
	fi
done
