package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/server"
	"github.com/itx/itx/internal/wire/errs"
)

func doctorCommand(a *app) *cobra.Command {
	var config server.Config
	cmd := command("doctor", "Check a set-up")
	cmd.Long = `Check this machine's sandbox, and then the server at --url, the cluster's --store and --redis, or else the data
folder. Each configured model is asked to make one tool call. It exits with 1 if a check fails.`
	cmd.Flags().StringVar(&config.Store, "store", "", "the postgres:// `URL` of a cluster's PostgreSQL or CockroachDB")
	cmd.Flags().StringVar(&config.Redis, "redis", "", "the redis:// `URL` of a cluster's routing table")
	withVariables(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.Log = a.warnings()
		findings := append(server.ExamineMachine(cmd.Context(), config.Log), server.ExamineCluster(cmd.Context(), config)...)
		serves := a.url != ""
		if !serves && config.Store == "" {
			var ofFolder []server.Finding
			ofFolder, serves = server.ExamineFolder(a.data)
			findings = append(findings, ofFolder...)
		}
		if serves {
			findings = append(findings, examineServer(a, cmd)...)
		} else {
			findings = append(findings, server.ExamineModels(cmd.Context())...)
		}
		return printFindings(a, findings)
	}
	return cmd
}

// examineServer runs a script, which exercises the token, the registry, the sandbox and a synced write.
// For an owner it then has the server's models make a tool call.
func examineServer(a *app, cmd *cobra.Command) []server.Finding {
	var took time.Duration
	var models []server.Finding
	err := a.connected(cmd, nil, true, func(ctx context.Context, s session, _ []string) error {
		began := time.Now()
		_, err := s.registry.Run(ctx, &registryv1.RunRequest{Ref: s.here.Ref(), Code: "async (itx) => { await itx.describe(); }"})
		took = time.Since(began).Round(time.Millisecond)
		if err != nil {
			return err
		}
		checked, unchecked := s.agents.CheckModels(ctx, &agentsv1.CheckModelsRequest{Ref: s.here.Ref()})
		models = server.ModelFindings(checked.GetChecks())
		if unchecked != nil {
			models = []server.Finding{{Check: "model", Verdict: "warn", Detail: "it was not checked: " + errs.From(unchecked).Message}}
		}
		return nil
	})
	if _, fromServer := status.FromError(err); err != nil && fromServer {
		err = errors.New(errs.From(err).Message)
	}
	return append([]server.Finding{server.Found("server", err, "it took the token, and ran and journaled a script in %v", took)}, models...)
}

func printFindings(a *app, findings []server.Finding) error {
	var lines, failed []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%-4s  %-11s  %s", f.Verdict, f.Check, f.Detail))
		if f.Verdict == "fail" {
			failed = append(failed, f.Check)
		}
	}
	err := a.io.PrintEither(findings, strings.Join(lines, "\n"))
	if err == nil && failed != nil {
		err = fmt.Errorf("these checks failed: %s", strings.Join(failed, ", "))
	}
	return err
}
