package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

func agentsCommand(a *app) *cobra.Command {
	list := a.client("list [PREFIX]", "List agents by path", func(ctx context.Context, s session, args []string) error {
		page := func(after string) ([]*agentsv1.AgentCatalogRecord, error) {
			reply, err := s.agents.List(ctx, &agentsv1.ListRequest{Namespace: s.here.Ref(), Prefix: strings.Join(args, ""), After: after})
			return reply.GetAgents(), err
		}
		return printPages(a, (*agentsv1.AgentCatalogRecord).GetPath, page, "PATH\tTITLE\tACTIVITY\tWAITING FOR\tLAST WORK", func(r *agentsv1.AgentCatalogRecord) []any {
			summary := r.GetSummary()
			return []any{r.GetPath(), summary.GetTitle(), stdio.FirstWords(summary.GetActivity()), summary.GetWaitingFor(), r.GetTimestamps().GetLastWorkAt()}
		})
	})
	resume := a.verb("resume AGENT", "Let a paused agent go on, with its limits counted afresh", "resumed", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.Resume(ctx, &agentsv1.ResumeRequest{Namespace: s.here.Ref(), Path: args[0]})
		return err
	})
	remove := a.verb("delete AGENT", "Delete an agent, with its data and the agents below it", "deleted", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.Delete(ctx, &agentsv1.DeleteRequest{Namespace: s.here.Ref(), Path: args[0]})
		return err
	})
	create, configure := agentsSetup(a, "create", "Make an agent"), agentsSetup(a, "configure", "Change an agent's configuration")
	cmd := group("agents", "Make agents, talk to them and watch them work", create, configure, list, agentsChat(a), agentsWatch(a), resume, remove)
	cmd.Long = cmd.Short + ".\nAn AGENT is a path such as /agents/support, or only its name."
	return cmd
}

// agentsSetup returns `create` or `configure`, which take the same flags.
func agentsSetup(a *app, verb, short string) *cobra.Command {
	cmd := command(verb+" AGENT", short)
	cmd.Example = "  itx agents " + verb + ` support --instructions "Answer questions about orders." --allow streams --allow slack.chat`
	flags := cmd.Flags()
	instructions := flags.String("instructions", "", "what it is for, as `text`")
	file := flags.String("instructions-file", "", "a `file` that has its instructions")
	allow := flags.StringSlice("allow", nil, "a dotted `name` that it may use; repeat it for each, or give '' for none; by default everything")
	model, binding := flags.String("model", "", "the `name` of its model"), flags.String("binding", "", "the `name` of the operator's model provider")
	turns := flags.Int32("max-turns", 0, "how `many` turns it may take with no word from outside; 50 by default")
	budget := flags.Int64("token-budget", 0, "how `many` tokens it may use until it is resumed; 10 million by default")
	cmd.MarkFlagsMutuallyExclusive("instructions", "instructions-file")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) (err error) {
		config := &agentsv1.AgentConfig{
			Instructions: given(cmd, "instructions", instructions), Model: given(cmd, "model", model), Binding: given(cmd, "binding", binding),
			MaxAutonomousTurns: given(cmd, "max-turns", turns), TokenBudget: given(cmd, "token-budget", budget),
		}
		if *file != "" {
			if *instructions, err = a.io.ReadProse(ctx, *file); err != nil {
				return err
			}
			config.Instructions = instructions
		}
		if flags.Changed("allow") {
			config.Allow = new(agentsv1.Allow)
			for _, name := range *allow {
				config.Allow.Items = append(config.Allow.Items, &registryv1.Path{Items: strings.Split(name, ".")})
			}
		}
		var reply interface{ GetAgent() *agentsv1.Agent }
		if verb == "create" {
			reply, err = s.agents.Create(ctx, &agentsv1.CreateRequest{Namespace: s.here.Ref(), Path: args[0], Config: config})
		} else {
			reply, err = s.agents.Configure(ctx, &agentsv1.ConfigureRequest{Namespace: s.here.Ref(), Path: args[0], Config: config})
		}
		return a.finish(err, reply.GetAgent(), "%sd %s", verb, reply.GetAgent().GetPath())
	})
	return cmd
}

// given returns a flag's value, or nil if it was left out.
func given[T any](cmd *cobra.Command, flag string, v *T) *T {
	if cmd.Flags().Changed(flag) {
		return v
	}
	return nil
}

func agentsWatch(a *app) *cobra.Command {
	var after int64
	cmd := command("watch [AGENT]", "Print an agent's conversation and then follow it, or with no AGENT, each row of the catalog as it changes")
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, args []string) error {
		if len(args) == 0 {
			return watchCatalog(ctx, a, s)
		}
		found, err := s.agents.Get(ctx, &agentsv1.GetRequest{Namespace: s.here.Ref(), Path: args[0]})
		if err != nil {
			return err
		}
		path := found.GetAgent().GetPath()
		if a.io.JSON {
			return printEvents(a, s.here.Stream(path).Tail(ctx, client.TailOptions{After: after}), 0)
		}
		c, err := converse(ctx, a, s, path, after, false)
		if err != nil {
			return err
		}
		return c.follow(nil)
	})
	cmd.Flags().Int64Var(&after, "after", 0, "start after this `offset` of the agent's stream")
	return cmd
}

// watchCatalog prints every row, and then each that changes. After an outage it prints them all again.
func watchCatalog(ctx context.Context, a *app, s session) error {
	for {
		updates, err := s.agents.WatchCollection(ctx, &agentsv1.WatchCollectionRequest{Namespace: s.here.Ref()})
		for err == nil {
			var update *agentsv1.WatchCollectionResponse
			update, err = updates.Recv() // After an error, update has no rows.
			for _, row := range append(gjson.Get(update.GetState(), "agents.@values").Array(), gjson.Get(update.GetPatch(), `#(path%"/agents/*")#.value`).Array()...) {
				r := new(agentsv1.AgentCatalogRecord)
				err = errors.Join(err, apijson.Codec{SkipUnknown: true}.Unmarshal([]byte(row.Raw), r))
				if summary := r.GetSummary(); a.io.JSON {
					err = errors.Join(err, a.io.PrintLine([]byte(row.Raw)))
				} else {
					err = errors.Join(err, a.io.Print(r.GetPath()+"\t"+stdio.Row(summary.GetTitle(), summary.GetActivity(), summary.GetWaitingFor())))
				}
			}
		}
		if !errs.Is(err, errs.Unavailable) || wait.For(ctx, briefWait) != nil {
			return err
		}
	}
}
