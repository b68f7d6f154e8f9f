package cli

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/limits"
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

func invokeCommand(a *app) *cobra.Command {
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
					if text, err = a.io.ReadText(cmd.Context(), text, limits.MessageBytes); err != nil {
						return err
					}
				}
				if values[i], err = jsonOrText(text); err != nil {
					return prefixed(err, "argument %d", i+1)
				}
			}
			request.Args = string(value.Array(values...))
			return nil
		},
		RunE: a.oneShot(func(ctx context.Context, s session, _ []string) error {
			request.Ref = s.here.Ref()
			reply, err := s.registry().Invoke(ctx, request)
			if err != nil {
				return err
			}
			return a.io.PrintValue(value.Value(reply.GetResult()))
		}),
	}
}

// jsonOrText returns an argument that is JSON as it is, and any other as a string. One that only starts
// like JSON is a mistake.
func jsonOrText(text string) (value.Value, error) {
	trimmed := strings.TrimSpace(text)
	err := value.Value(trimmed).Check()
	switch {
	case !utf8.ValidString(text):
		return "", client.BadRequest.Errorf("the text is not UTF-8")
	case trimmed != "" && err == nil:
		return value.Value(trimmed), nil
	case strings.IndexAny(trimmed, `{["`) == 0:
		return "", err
	}
	return value.Of(text), nil
}
