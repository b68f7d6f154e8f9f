#!/bin/sh
# Makes a Python environment at a prefix, with the packages of some requirements files. The interpreter is
# conda-forge's if micromamba is here, and otherwise the system's.
set -eu
prefix=$1
shift

rm -rf "$prefix"
if command -v micromamba >/dev/null 2>&1; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.12 pip
else
	python3 -m venv "$prefix"
fi
# shellcheck disable=SC2046 # The packages are split on purpose.
"$prefix/bin/python" -m pip install --quiet $(cat "$@")
