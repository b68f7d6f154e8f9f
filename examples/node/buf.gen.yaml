version: v2
clean: true
inputs:
  - directory: protos
    # @bufbuild/protobuf has these already.
    exclude_paths: [protos/google/protobuf]
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=js+dts, import_extension=js]
