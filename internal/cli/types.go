package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/sdk/typescript"
)

func (a *app) typesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "types",
		Short:   "Print the TypeScript declarations of the handle that scripts get",
		Example: "  itx types > itx.d.ts",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.printValue(value.Of(typescript.Types))
			}
			return a.print(strings.TrimSuffix(typescript.Types, "\n"))
		},
	}
}
