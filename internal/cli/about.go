package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/jhump/protoreflect/v2/protoprint"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/itx/itx/gateway/grpcapi"
	"github.com/itx/itx/proto"
	"github.com/itx/itx/sdk/typescript"
)

// release is set by the linker, in tools/release.sh.
var release string

// version returns a release's version, or else the module's, which Go derives from the tag or the commit that was built.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func versionCommand(a *app) *cobra.Command {
	cmd := command("version", "Print the version")
	cmd.RunE = func(*cobra.Command, []string) error {
		format := "itx %s (%s, %s)"
		if a.io.JSON {
			format = `{"version":%q,"go":%q,"platform":%q}`
		}
		return a.io.Print(fmt.Sprintf(format, version(), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH))
	}
	return cmd
}

func typesCommand(a *app) *cobra.Command {
	cmd := command("types", "Print the TypeScript declarations of the handle that scripts get")
	cmd.Example = "  itx types > itx.d.ts"
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.io.PrintEither(typescript.Types, strings.TrimSuffix(typescript.Types, "\n"))
	}
	return cmd
}

func protoCommand(a *app) *cobra.Command {
	export := command("export DIR", "Write the public API's protos, with their imports, into a folder")
	export.Example = "  itx proto export protos\n  protoc -I protos --python_out=. protos/itx/streams/v1/*.proto"
	export.RunE = func(_ *cobra.Command, args []string) error {
		paths, err := exportProtos(args[0])
		if err != nil {
			return err
		}
		return a.io.PrintEither(paths, strings.Join(paths, "\n"))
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
