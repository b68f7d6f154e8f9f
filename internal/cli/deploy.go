package cli

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/bundler"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

func deployCommand(a *app) *cobra.Command {
	var provision struct {
		Name         string           `json:"name"`
		Instructions string           `json:"instructions,omitzero"`
		Types        string           `json:"types,omitzero"`
		Members      []bundler.Member `json:"members,omitzero"`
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
at NAME: as a worker, or with --class as a stateful object. It replaces what is there, and an object keeps its state.
A class's methods become the entry's members, with their types and comments, which search finds.`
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
		module, err := bundler.Module(args[1], fileReader(cmd.Context(), a))
		if err != nil {
			return err
		}
		name := filepath.Base(args[1]) + ".bundle.js"
		address.Source = map[string]any{"type": "inline", "mainModule": name, "modules": map[string]string{name: module.Code}}
		class := module.Describe(cmp.Or(address.ClassName, address.Entrypoint, "default"))
		provision.Instructions, provision.Types, provision.Members = cmp.Or(provision.Instructions, class.Instructions), class.Types, class.Members
		return nil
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

// fileReader decodes the user's own files as the other commands do.
func fileReader(ctx context.Context, a *app) bundler.Reader {
	return func(path string) (string, error) { return a.io.ReadText(ctx, path, limits.MessageBytes) }
}
