version: v2
managed:
  enabled: true
  disable:
    - path: buf
    - path: google
  override:
    - file_option: go_package_prefix
      value: github.com/itx/itx/gen
inputs:
  - directory: proto
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: gen
    opt: paths=source_relative
  - local: [go, run, ./tools/protoc-gen-openapi]
    out: gen
    strategy: all
