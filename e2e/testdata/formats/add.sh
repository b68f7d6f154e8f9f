#!/bin/sh
# Writes the data set of a new format with bin/itx: add.sh NUMBER. The sets of earlier formats never change.
# Its key and its token are examples, and protect nothing.
set -eu
cd "$(dirname "$0")"
itx=../../../bin/itx
mkdir "$1"
ITX_DATA=$(mktemp -d)
export ITX_DATA
$itx run write.js | tr -d '"' >"$1/token"
$itx run read.js >"$1/read.json"
$itx backup "$1/itx.backup"
cp -R "$ITX_DATA/store" "$ITX_DATA/master.key" "$1"
rm -r "$ITX_DATA"
