package cli

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jhump/protoreflect/v2/protoprint"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/itx/itx/gateway/grpcapi"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/proto"
)

func protoCommand(a *app) *cobra.Command {
	export := &cobra.Command{
		Use:     "export DIR",
		Short:   "Write the public API's protos, with their imports, into a folder",
		Example: "  itx proto export protos\n  protoc -I protos --python_out=. protos/itx/streams/v1/*.proto",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			paths, err := exportProtos(args[0])
			if err != nil {
				return err
			}
			if a.io.JSON {
				return a.io.PrintValue(value.Of(paths))
			}
			return a.io.Print(strings.Join(paths, "\n"))
		},
	}
	return group("proto", "Get the gRPC API's definitions", export)
}

// exportProtos returns the paths that it wrote.
func exportProtos(dir string) (written []string, err error) {
	files := map[string]protoreflect.FileDescriptor{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		files[file.Path()] = file
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
	}
	for _, desc := range grpcapi.Services() {
		service, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(desc.ServiceName))
		if err != nil {
			return nil, err
		}
		add(service.ParentFile())
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		source, err := sourceOf(files[name])
		path := filepath.Join(dir, name)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o755) //nolint:gosec // Public definitions.
		}
		if err == nil {
			err = os.WriteFile(path, source, 0o644) //nolint:gosec // Public definitions.
		}
		if err != nil {
			return nil, err
		}
		written = append(written, path)
	}
	return written, nil
}

// sourceOf returns a file of itx's as it was written, and an import as its descriptor has it.
func sourceOf(file protoreflect.FileDescriptor) ([]byte, error) {
	source, err := proto.Sources.ReadFile(file.Path())
	if !errors.Is(err, fs.ErrNotExist) {
		return source, err
	}
	text, err := new(protoprint.Printer).PrintProtoToString(file)
	return []byte(text), err
}
