#!/usr/bin/env bash
# Copies the .proto files that proto/ imports out of Go modules, into an ignored folder.
set -euo pipefail
cd "$(dirname "$0")/.."

# Prints the folder of a module, and leaves this repository's go.sum alone.
module() {
  (cd / && GOWORK=off go mod download "$1" && GOWORK=off go list -m -f '{{.Dir}}' "$1")
}

out=third_party/proto
mkdir -p "$out/buf/validate" "$out/google/api"
install -m 644 "$(module github.com/bufbuild/protovalidate@v1.2.2)/proto/protovalidate/buf/validate/validate.proto" "$out/buf/validate"
api=$(module github.com/grpc-ecosystem/grpc-gateway@v1.16.0)/third_party/googleapis/google/api
install -m 644 "$api/annotations.proto" "$api/http.proto" "$out/google/api"
