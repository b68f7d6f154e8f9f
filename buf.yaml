version: v2
modules:
  - path: proto
  # Filled from Go modules by tools/proto-imports.sh, so that no schema registry is needed.
  - path: third_party/proto
    lint:
      ignore:
        - third_party/proto
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
breaking:
  use:
    - WIRE_JSON
