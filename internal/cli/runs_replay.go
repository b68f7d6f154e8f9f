package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/trace"
)

// maxTraceFile leaves room for a whole trace whose JSON is escaped.
const maxTraceFile = 8 * trace.MaxBytes

func runsExport(a *app) *cobra.Command {
	cmd := a.client("export ID [FILE]", "Write a run's trace and seed, for `itx runs replay`", func(ctx context.Context, s session, args []string) error {
		file, err := s.here.Runs().Export(ctx, args[0])
		if err != nil {
			return err
		}
		text := jsontext.Value(apijson.Marshal(file))
		if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
			return err
		}
		if len(args) == 1 || args[1] == "-" {
			return a.io.Print(string(text))
		}
		return a.finish(os.WriteFile(args[1], append(text, '\n'), 0o600), nil, "wrote %s", args[1])
	})
	cmd.Long = `Write a run's trace as JSON, to standard output or to a file. It has the script, each call and outcome, and the seed
of the script's random values. It has no secret of the project's.`
	return cmd
}

func runsReplay(a *app) *cobra.Command {
	var codeFile string
	cmd := command("replay ID_OR_FILE", "Run a trace again, with no effects, and report the first call that differs")
	cmd.Long = `Run a script again, and answer each call from its trace. Nothing is called. It exits with 1 if a call differs.
With a file that "itx runs export" wrote, it needs no server.`
	cmd.Example = "  itx runs replay refund.trace.json --code refund.ts"
	cmd.Flags().StringVar(&codeFile, "code", "", "a `file` with the script to run in place of the trace's own")
	fromServer := a.oneShot(func(ctx context.Context, s session, args []string) error {
		file, err := s.here.Runs().Export(ctx, args[0])
		if err != nil {
			return err
		}
		return replay(ctx, a, file, codeFile)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := os.Stat(args[0]); err != nil && args[0] != "-" && !strings.ContainsAny(args[0], "./") {
			return fromServer(cmd, args)
		}
		text, err := a.io.ReadText(cmd.Context(), args[0], maxTraceFile)
		if err != nil {
			return err
		}
		file := new(client.TraceFile)
		if err := (apijson.Codec{SkipUnknown: true}).Unmarshal([]byte(text), file); err != nil {
			return errs.From(err).Prefixf("%s is not a trace that `itx runs export` wrote", stdio.NameOf(args[0]))
		}
		return replay(cmd.Context(), a, file, codeFile)
	}
	return cmd
}

func replay(ctx context.Context, a *app, file *client.TraceFile, codeFile string) error {
	var script client.Script
	if codeFile != "" {
		if err := readScript(ctx, a, codeFile, &script); err != nil {
			return err
		}
		if strings.TrimSpace(script.Code) == "" {
			return client.BadRequest.Errorf("%s is empty", stdio.NameOf(codeFile))
		}
	}
	pool := sandbox.NewPool(sandbox.Config{Logger: a.warnings()})
	defer pool.Close()
	replayed, err := trace.Replay(ctx, pool, file, script.Code, script.Filename)
	if err != nil {
		return err
	}
	for _, log := range replayed.Logs {
		printLog(a, log.Level, log.Message)
	}
	failed := file.GetState() != "succeeded"
	switch {
	case replayed.Difference != nil:
		return errs.Conflict.Errorf("%v", replayed.Difference).Because("diverged")
	case replayed.Unfinished && !failed:
		return errs.Conflict.Errorf("the script made the trace's %d calls, and then did not end as the run did", replayed.Calls)
	case replayed.Failure != nil && !failed:
		return errs.From(replayed.Failure).Prefixf("the script made the trace's %d calls, and then failed where the run succeeded", replayed.Calls)
	}
	a.io.Note("no call differs: %d replayed", replayed.Calls)
	switch {
	case replayed.Unfinished:
		a.io.Note("the trace ends before the script does")
	case replayed.Failure != nil:
		a.io.Note("the script failed: %s", stdio.Printable(replayed.Failure.Error()))
	case string(replayed.Result) != file.GetResult():
		a.io.Note("the result differs; the run gave %s", stdio.Printable(brief(cmp.Or(file.GetResult(), file.GetError(), "undefined"))))
	}
	return a.io.PrintValue(replayed.Result)
}
