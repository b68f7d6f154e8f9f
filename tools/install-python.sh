#!/bin/sh
# Makes a Python environment at a prefix, with the packages of some requirements files: conda-forge's
# builds if micromamba is here, and otherwise PyPI's in a venv.
set -eu
prefix=$1
shift

rm -rf "$prefix"
# shellcheck disable=SC2046 # The packages are split on purpose.
if command -v micromamba >/dev/null 2>&1; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.12 $(cat "$@")
else
	python3 -m venv "$prefix"
	"$prefix/bin/pip" install --quiet $(cat "$@")
fi
