package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/sdk/typescript"
)

func typesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "types",
		Short:   "Print the TypeScript declarations of the handle that scripts get",
		Example: "  itx types > itx.d.ts",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.io.JSON {
				return a.io.PrintValue(value.Of(typescript.Types))
			}
			return a.io.Print(strings.TrimSuffix(typescript.Types, "\n"))
		},
	}
}
