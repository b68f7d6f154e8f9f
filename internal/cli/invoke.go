package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
)

// parsePath reads a dotted name, or a JSON array for segments that have dots.
func parsePath(text string) (path []string, err error) {
	if !strings.HasPrefix(text, "[") {
		return strings.Split(text, "."), nil
	}
	if client.JSON(text).Decode(&path) != nil {
		return nil, client.BadRequest.Errorf(`the path %.80q must be a dotted name, or a JSON array of strings such as ["streams", "/a.b", "append"]`, text)
	}
	return path, nil
}

func (a *app) invokeCommand() *cobra.Command {
	request := new(registryv1.InvokeRequest)
	return &cobra.Command{
		Use:   "invoke PATH [ARG]...",
		Short: "Call a capability",
		Long: `Call the capability at a dotted PATH, or at a JSON array of segments, and print the result as JSON.
An ARG that is JSON is passed as that, any other as a string, and - is read from standard input.
Put -- before an ARG that starts with a dash.`,
		Example: `  itx invoke streams.list '{"prefix": "/orders"}'`,
		Args:    cobra.MinimumNArgs(1),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Path, err = parsePath(args[0]); err != nil {
				return err
			}
			values := make([]value.Value, len(args)-1)
			for i, text := range args[1:] {
				if text == "-" {
					if text, err = a.readText(cmd.Context(), text, rpc.MaxMessageBytes); err != nil {
						return err
					}
				}
				if values[i], err = jsonOrText(text); err != nil {
					return at(err, "argument %d", i+1)
				}
			}
			request.Args = string(value.Array(values...))
			return nil
		},
		RunE: a.brief(func(ctx context.Context, s session, _ []string) error {
			request.Ref = s.here.Ref()
			reply, err := s.registry().Invoke(ctx, request)
			if err != nil {
				return err
			}
			return a.printValue(value.Value(reply.GetResult()))
		}),
	}
}
