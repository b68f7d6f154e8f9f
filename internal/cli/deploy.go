package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

func deployCommand(a *app) *cobra.Command {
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
	cmd := command("deploy NAME FILE", "Bundle a local module, and provide it as stored code")
	cmd.Long = `Bundle a TypeScript or JavaScript module with all that it imports, npm packages included, and provide it
at NAME: as a worker, or with --class as a stateful object. It replaces what is there, and an object keeps its state.`
	cmd.Example = "  itx deploy weather weather.ts --props '{\"unit\": \"C\"}'\n  itx deploy counter counter.ts --class Counter"
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		provision.Name, address.Type = args[0], "dynamic-worker"
		if address.ClassName != "" {
			address.Type = "dynamic-durable-object"
		}
		address.Props = client.JSON(props)
		if props != "" && value.Value(props).Check() != nil {
			return client.BadRequest.Errorf(`--props must be a JSON object, such as '{"unit": "C"}'`)
		}
		address.Source, err = bundleModule(cmd.Context(), a, args[1])
		return err
	}
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		_, err := s.here.Invoke(ctx, "provideCapability", provision)
		return a.finish(err, nil, "deployed %s", args[0])
	})
	flags := cmd.Flags()
	flags.StringVar(&address.ClassName, "class", "", "the exported `class` of a stateful object")
	flags.StringVar(&address.Entrypoint, "entrypoint", "", "a worker's `export`, if it is not the default one")
	flags.StringVar(&props, "props", "", "a worker's ctx.props, as `JSON`")
	flags.StringVar(&provision.Instructions, "instructions", "", "a `sentence` or two for whoever finds the capability")
	return cmd
}

var loaders = map[string]api.Loader{
	".js": api.LoaderJS, ".mjs": api.LoaderJS, ".cjs": api.LoaderJS, ".jsx": api.LoaderJSX,
	".ts": api.LoaderTS, ".mts": api.LoaderTS, ".cts": api.LoaderTS, ".tsx": api.LoaderTSX, ".json": api.LoaderJSON,
	".txt": api.LoaderText, ".html": api.LoaderText, ".sql": api.LoaderText, ".md": api.LoaderText,
}

// textLoader decodes the user's own files as the other commands do. esbuild would assume that they are UTF-8.
func textLoader(ctx context.Context, a *app) api.Plugin {
	return api.Plugin{Name: "as saved", Setup: func(build api.PluginBuild) {
		build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: "file"}, func(file api.OnLoadArgs) (api.OnLoadResult, error) {
			loader, known := loaders[strings.ToLower(filepath.Ext(file.Path))]
			if !known || strings.Contains(file.Path, "/node_modules/") || len(file.With) > 0 && file.With["type"] != "json" {
				return api.OnLoadResult{}, nil
			}
			text, err := a.io.ReadText(ctx, file.Path, limits.MessageBytes)
			return api.OnLoadResult{Contents: &text, Loader: loader}, err
		})
	}}
}

// bundleModule returns the inline source of a local module.
func bundleModule(ctx context.Context, a *app, file string) (source any, err error) {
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
		Loader: loaders, Plugins: []api.Plugin{textLoader(ctx, a)},
	})
	if len(result.Errors) > 0 {
		return nil, compiler.BuildError(result.Errors[0])
	}
	name := filepath.Base(file) + ".bundle.js"
	return map[string]any{"type": "inline", "mainModule": name, "modules": map[string]string{name: string(result.OutputFiles[0].Contents)}}, nil
}
