package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/repl"
	"github.com/itx/itx/internal/cli/stdio"
)

func replCommand(a *app) *cobra.Command {
	cmd := command("repl", "Evaluate TypeScript against a context, line by line")
	cmd.Long = `Evaluate TypeScript against a context, line by line, with the handle as itx and the last result as _.
Declarations are kept, await works anywhere, and what you provide is live until you leave.
Tab completes capabilities. Ctrl-D or .exit leaves.`
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, _ []string) error {
		here, err := s.here.Describe(ctx)
		if err != nil {
			return err
		}
		if !a.io.Terminal || !stdio.IsTerminal(a.io.In) {
			failures, err := repl.Run(ctx, s.Conn(), here.GetContext(), repl.Piped(a.io))
			if err == nil && failures > 0 {
				err = client.CapabilityError.Errorf("%d of the entries failed", failures)
			}
			return err
		}
		editor, err := repl.NewEditor(ctx, a.io, a.data, s.here)
		if err != nil {
			return err
		}
		defer editor.Restore()
		a.io.Note("itx %s at %s. Try `await itx.describe()`; Tab completes and Ctrl-D leaves.", version(), here.GetContext())
		_, err = repl.Run(ctx, s.Conn(), here.GetContext(), editor)
		return err
	})
	return cmd
}
