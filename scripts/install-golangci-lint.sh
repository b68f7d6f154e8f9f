#!/bin/sh
# Installs a version of golangci-lint under a prefix: conda-forge's build if micromamba is here, which
# takes seconds, and otherwise from source, which takes minutes.
set -eu
version=$1
prefix=$2

if command -v micromamba >/dev/null 2>&1; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "golangci-lint=$version"
else
	GOBIN=$prefix/bin GOWORK=off go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
