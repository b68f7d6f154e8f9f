#!/bin/sh
# Writes the stubs beside the examples. Needs `itx`, and a `python3` that has grpcio-tools.
set -eu
cd "$(dirname "$0")"
rm -rf protos itx buf google
itx proto export protos >/dev/null
# The protobuf package has google/protobuf already.
find protos -name '*.proto' ! -path 'protos/google/protobuf/*' \
	-exec python3 -m grpc_tools.protoc -I protos --python_out=. --pyi_out=. --grpc_python_out=. {} +
