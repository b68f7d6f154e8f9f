// Package cli is the itx command: the server, and the client commands, which are built on the Go SDK.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/wire/errs"
)

// An app is one run of the command: its streams, and the flags that commands share.
type app struct {
	io *stdio.Streams
	// interrupts has each SIGINT and SIGTERM after the first, which ends the command's context.
	interrupts chan os.Signal
	// hosting says that a client command runs the services itself.
	hosting bool

	data            datadir.Dir
	tlsCA, url, ref string
	egressAllow     []string
}

var errInterrupted = errors.New("interrupted")

// The codes that the process exits with, besides 0.
const (
	exitFailure     = 1
	exitInterrupted = 130
)

// Main runs the command line, and returns the code to exit with.
func Main(args []string) int {
	a := &app{io: stdio.New(), interrupts: make(chan os.Signal, 1)}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signal.Notify(a.interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-a.interrupts
		cancel(errInterrupted)
	}()
	root := rootCommand(a)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && (errors.Is(err, errInterrupted) || errs.Is(err, errs.Unavailable)):
		a.io.Report(errInterrupted)
		return exitInterrupted
	}
	a.io.Report(err)
	return exitFailure
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "itx",
		Short: "Tools that agents and scripts can use and cannot abuse",
		Long: `itx gives agents and scripts tools that they can use and cannot abuse.

Client commands use ITX_URL and ITX_TOKEN; else the server that runs on the data folder; else they
open the data folder themselves. A flag's variable is shown beside it.`,
		Example:           `  itx run -e 'async (itx) => itx.describe()'` + "\n  itx serve",
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) },
	}
	root.SetOut(a.io.Out)
	root.SetErr(a.io.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVar((*string)(&a.data), "data", string(datadir.Default()), "the data `folder`")
	flags.StringVar(&a.url, "url", "", "the `URL` of the server that client commands use, with the token in ITX_TOKEN")
	flags.StringVarP(&a.ref, "context", "c", "", "the context or project that client commands use, as a `ref` or a context's name; by default the token's own")
	flags.StringVar(&a.tlsCA, "tls-ca", "", "a PEM `file` of the roots by which to trust the server or its peers")
	flags.StringSliceVar(&a.egressAllow, "egress-allow", nil, "private `[PROJECT=]CIDR` ranges that egress may reach, if this process serves")
	flags.BoolVar(&a.io.JSON, "json", false, "print JSON, for errors too")
	withVariables(flags)
	root.AddCommand(
		serveCommand(a),
		initCommand(a),
		applyCommand(a),
		exportCommand(a),
		schemaCommand(a),
		runCommand(a),
		runsCommand(a),
		describeCommand(a),
		invokeCommand(a),
		replCommand(a),
		provideCommand(a),
		mcpCommand(a),
		deployCommand(a),
		streamsCommand(a),
		historyCommand(a),
		reposCommand(a),
		secretsCommand(a),
		hooksCommand(a),
		approvalsCommand(a),
		rulesCommand(a),
		agentsCommand(a),
		budgetsCommand(a),
		guardsCommand(a),
		contextsCommand(a),
		projectsCommand(a),
		tokensCommand(a),
		peopleCommand(a),
		loginCommand(a),
		logoutCommand(a),
		consoleCommand(a),
		backupCommand(a),
		restoreCommand(a),
		doctorCommand(a),
		protoCommand(a),
		typesCommand(a),
		versionCommand(a),
	)
	return root
}

const variableNote = "variable"

// withVariables lets each flag that has been added so far be set by an ITX_ environment variable.
func withVariables(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "ITX_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		f.Usage += " [" + name + "]"
		f.Annotations = map[string][]string{variableNote: {name}}
	})
}

func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, name := range f.Annotations[variableNote] {
			if text := strings.TrimSpace(os.Getenv(name)); text != "" && !f.Changed && f.Value.Set(text) != nil {
				err = errors.Join(err, fmt.Errorf("%s is not a valid value for --%s", name, f.Name))
			}
		}
	})
	return err
}
