package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/spf13/cobra"

	"github.com/itx/itx/internal/value"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/sandbox/compiler"
)

func (a *app) deployCommand() *cobra.Command {
	var provision struct {
		Name         string `json:"name"`
		Instructions string `json:"instructions,omitzero"`
		Capability   struct {
			Type       string      `json:"type"`
			Source     any         `json:"source"`
			ClassName  string      `json:"className,omitzero"`
			Entrypoint string      `json:"entrypoint,omitzero"`
			Props      client.JSON `json:"props,omitzero"`
		} `json:"capability"`
	}
	address := &provision.Capability
	var props string
	cmd := &cobra.Command{
		Use:   "deploy NAME FILE",
		Short: "Bundle a local module, and provide it as stored code",
		Long: `Bundle a TypeScript or JavaScript module with all that it imports, npm packages included, and provide it
at NAME: as a worker, or with --class as a stateful object. It replaces what is there, and an object keeps its state.`,
		Example: "  itx deploy weather weather.ts --props '{\"unit\": \"C\"}'\n  itx deploy counter counter.ts --class Counter",
		Args:    cobra.ExactArgs(2),
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if provision.Name, address.Type = args[0], "dynamic-worker"; address.ClassName != "" {
				address.Type = "dynamic-durable-object"
			}
			if address.Props = client.JSON(props); props != "" && value.Value(props).Check() != nil {
				return client.BadRequest.Errorf(`--props must be a JSON object, such as '{"unit": "C"}'`)
			}
			address.Source, err = bundle(args[1])
			return err
		},
		RunE: a.brief(func(ctx context.Context, s session, args []string) error {
			if _, err := s.here.Invoke(ctx, "provideCapability", provision); err != nil {
				return err
			}
			return a.printDone(nil, "deployed %s", printable(args[0]))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&address.ClassName, "class", "", "the exported `class` of a stateful object")
	flags.StringVar(&address.Entrypoint, "entrypoint", "", "a worker's `export`, if it is not the default one")
	flags.StringVar(&props, "props", "", "a worker's ctx.props, as `JSON`")
	flags.StringVar(&provision.Instructions, "instructions", "", "a `sentence` or two for whoever finds the capability")
	return cmd
}

// bundle returns the inline source of a local module.
func bundle(file string) (source any, err error) {
	if file, err = filepath.Abs(file); err != nil {
		return nil, err
	}
	if _, err := os.Stat(file); err != nil {
		return nil, err
	}
	result := api.Build(api.BuildOptions{
		EntryPoints: []string{file}, AbsWorkingDir: filepath.Dir(file), Bundle: true,
		Format: api.FormatESModule, Platform: api.PlatformBrowser, Target: api.ES2024, Conditions: []string{"workerd", "worker"},
		External: []string{compiler.WorkersModule}, LogLevel: api.LogLevelSilent,
		Loader: map[string]api.Loader{".html": api.LoaderText, ".sql": api.LoaderText, ".md": api.LoaderText},
	})
	if len(result.Errors) > 0 {
		return nil, compiler.BuildError(result.Errors[0])
	}
	name := filepath.Base(file) + ".bundle.js"
	return map[string]any{"type": "inline", "mainModule": name, "modules": map[string]string{name: string(result.OutputFiles[0].Contents)}}, nil
}
