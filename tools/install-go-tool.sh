#!/bin/sh
# Installs a version of a Go program under a prefix: conda-forge's build if micromamba is here, which
# takes seconds, and otherwise from source, which takes minutes.
set -eu
package=$1
version=$2
prefix=$3

if command -v micromamba >/dev/null 2>&1; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${package##*/}=$version"
else
	GOBIN=$prefix/bin GOFLAGS= GOWORK=off go install "$package@v$version"
fi
