package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/bundler"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

func runCommand(a *app) *cobra.Command {
	var script client.Script
	var texts, values []string
	var varsFile string
	cmd := command("run FILE | -e CODE | -", "Run a script against a context")
	cmd.Long = `Run a script, async (itx) => …, in TypeScript or JavaScript. In a file it may be the default export,
and what the file imports is bundled with it.
Its result goes to standard output as JSON, and its console to standard error.`
	cmd.Example = `  itx run -e 'async (itx) => "Hello, " + vars.name' --var name=Ada`
	cmd.Args = withUsage(cobra.MaximumNArgs(1))
	flags := cmd.Flags()
	flags.StringVarP(&script.Code, "eval", "e", "", "the script's `code`, in place of a file")
	flags.StringArrayVar(&texts, "var", nil, "a string in vars, as `K=V`; repeat it for each")
	flags.StringArrayVar(&values, "var-json", nil, "any JSON in vars, as `K=JSON`")
	flags.StringVar(&varsFile, "vars-file", "", "a `file` with a JSON object of vars, or - for standard input")
	flags.DurationVar(&script.Timeout, "timeout", 30*time.Second, "the script's wall time, at most 1h")
	flags.StringVar(&script.Key, "key", "", "a `name` for the run; a command that repeats it gets the same run")
	flags.BoolVar(&script.Enqueued, "enqueue", false, "queue the script, which runs without the owner verbs, and print its id")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case flags.Changed("eval") == (len(args) == 1):
			return errors.New("give one script: a FILE, -e CODE, or - for standard input")
		case len(args) == 1:
			if err := readScript(cmd.Context(), a, args[0], &script); err != nil {
				return err
			}
		}
		if strings.TrimSpace(script.Code) == "" {
			return client.BadRequest.Errorf("the script is empty; write a function, such as async (itx) => itx.describe()")
		}
		script.Vars, err = readVars(cmd.Context(), a, varsFile, texts, values)
		return err
	}
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		run, err := runAttended(ctx, a, s, script)
		if err != nil && !a.io.JSON {
			_ = client.JSON(errs.From(err).Details["logs"]).Decode(&run.Logs) // The error is what matters.
		}
		for _, log := range run.Logs {
			printLog(a, log.GetLevel(), log.GetMessage())
		}
		switch {
		case err != nil:
			return err
		case script.Enqueued:
			return a.io.PrintValue(value.Of(map[string]string{"executionId": run.ExecutionID}))
		}
		return a.io.PrintValue(value.Value(run.Result.String()))
	})
	return cmd
}

// readScript sets a script's code and filename to those of a file, with what the file imports, or its code to standard input.
func readScript(ctx context.Context, a *app, file string, script *client.Script) error {
	read := fileReader(ctx, a)
	text, err := read(file)
	if script.Code = text; err != nil || file == "-" {
		return err
	}
	script.Filename = strings.ToValidUTF8(filepath.Base(file), "?")
	if script.Code, err = bundler.Script(file, text, read); script.Code != text {
		script.Filename += ".bundle.js" // The lines that errors name are the bundle's.
	}
	return err
}

// runAttended runs a script, says what it waits for, and cancels it on Ctrl-C.
func runAttended(ctx context.Context, a *app, s session, script client.Script) (client.Run, error) {
	if script.Enqueued {
		return s.here.Run(ctx, script)
	}
	script.Key = cmp.Or(script.Key, rand.Text())
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for told := ""; wait.For(watching, 500*time.Millisecond) == nil; {
			state, _ := s.here.Runs().Find(watching, script.Key) // The run's own error is what matters.
			if waiting := state.GetWaitingFor(); len(waiting.GetApprovalIds()) > 0 && runWaitText(waiting) != told {
				told = runWaitText(waiting)
				printLog(a, "info", state.GetExecutionId()+" is "+told)
			}
		}
	})
	run, err := s.here.Run(ctx, script)
	stop()
	watcher.Wait()
	if errors.Is(context.Cause(ctx), errInterrupted) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if state, err := s.here.Runs().Find(ctx, script.Key); err == nil && state.GetResumable() {
			if _, err := s.here.Runs().Cancel(ctx, state.GetExecutionId()); err != nil {
				a.io.Note("the run %s goes on; `itx runs cancel` ends it", state.GetExecutionId())
			}
		}
	}
	return run, err
}

func printLog(a *app, level, message string) {
	switch {
	case a.io.JSON:
		a.io.Note(`{"level":%s,"message":%s}`, value.Of(level), value.Of(message))
	case level == "warn" || level == "error":
		a.io.Note("%s: %s", level, stdio.Printable(message))
	default:
		a.io.Note("%s", stdio.Printable(message))
	}
}

// readVars joins a file's members and then the flags'. Of two with one name, a script sees the later.
func readVars(ctx context.Context, a *app, file string, texts, values []string) (client.JSON, error) {
	var members []string
	if file != "" {
		text, err := a.io.ReadText(ctx, file, limits.MessageBytes)
		if err != nil {
			return "", err
		}
		if err := value.Value(text).Check(); err != nil {
			fault := jsontext.NewDecoder(strings.NewReader(text), value.Lenient).SkipValue()
			if fault == nil { // More follows the value.
				return "", errs.From(err).Prefixf("%s", stdio.NameOf(file))
			}
			return "", atLine(err, stdio.NameOf(file), text, faultOffset(text, 0, fault))
		}
		object := value.Value(strings.TrimSpace(text))
		if !object.IsObject() {
			return "", client.BadRequest.Errorf("%s must have a JSON object", stdio.NameOf(file))
		}
		if inner := strings.TrimSpace(string(object[1 : len(object)-1])); inner != "" {
			members = append(members, inner)
		}
	}
	for i, pair := range append(texts, values...) {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || name == "" || !utf8.ValidString(pair) {
			return "", client.BadRequest.Errorf("--var and --var-json take NAME=VALUE in UTF-8, not %.40q", pair)
		}
		v := value.Value(text)
		if i < len(texts) {
			v = value.Of(text)
		} else if err := v.Check(); err != nil {
			return "", errs.From(err).Prefixf("--var-json %s", name)
		}
		members = append(members, string(value.Of(name)+":"+v))
	}
	return client.JSON("{" + strings.Join(members, ",") + "}"), nil
}
