#!/bin/sh
# Fuzzes each target whose package or name matches a pattern, one after another.
# Go saves an input that fails under the package's testdata/fuzz, where `go test` runs it from then on.
set -eu
time=${1:?usage: fuzz.sh TIME [PATTERN [GO_TEST_FLAG...]]}
pattern=${2:-.}
shift $(($# < 2 ? 1 : 2))

failed=
for target in $(git grep --untracked -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | sed 's|/[^/]*:func |:|' | grep -E -- "$pattern"); do
	echo "$target"
	go test "./${target%:*}" -run '^$' -fuzz "^${target#*:}\$" -fuzztime "$time" -fuzzminimizetime 2s "$@" || failed="$failed $target"
done
[ -z "$failed" ] || { echo "failed:$failed" >&2; exit 1; }
