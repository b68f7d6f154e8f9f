package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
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
			return []any{r.GetPath(), summary.GetTitle(), stdio.FirstWords(summary.GetActivity()), waitText(summary), r.GetTimestamps().GetLastWorkAt()}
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
	stop := a.verb("stop AGENT", "End an agent's turn, and cancel its waiting scripts", "stopped", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.Stop(ctx, &agentsv1.StopRequest{Namespace: s.here.Ref(), Path: args[0]})
		return err
	})
	cancelTimer := a.verb("cancel-timer AGENT ID", "Drop a message that an agent would be given later", "cancelled", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.CancelTimer(ctx, &agentsv1.CancelTimerRequest{Namespace: s.here.Ref(), Path: args[0], Id: args[1]})
		return err
	})
	cmd := group("agents", "Make agents, talk to them and watch them work", agentsCreate(a), agentsConfigure(a), list, agentsShow(a), agentsChat(a), agentsWatch(a),
		stop, resume, agentsTimers(a), cancelTimer, agentsFork(a), agentsTemplates(a), remove)
	cmd.Long = cmd.Short + ".\nAn AGENT is a path such as /agents/support, or only its name."
	return cmd
}

func agentsTimers(a *app) *cobra.Command {
	return a.client("timers AGENT", "List the messages that an agent will be given later", func(ctx context.Context, s session, args []string) error {
		reply, err := s.agents.ListTimers(ctx, &agentsv1.ListTimersRequest{Namespace: s.here.Ref(), Path: args[0]})
		if err != nil {
			return err
		}
		return stdio.PrintList(a.io, reply.GetTimers(), "ID\tAT\tMESSAGE", func(t *agentsv1.Timer) []any { return []any{t.GetId(), t.GetAt(), stdio.FirstWords(t.GetText())} })
	})
}

func agentsShow(a *app) *cobra.Command {
	return a.client("show AGENT", "Print an agent's configuration, what it waits for and what it has cost", func(ctx context.Context, s session, args []string) error {
		reply, err := s.agents.Get(ctx, &agentsv1.GetRequest{Namespace: s.here.Ref(), Path: args[0]})
		found := reply.GetAgent()
		return a.finish(err, found, "path         %s\ncontext      %s\nconfig       %s\nwaiting for  %s\npaused       %s\ncost         %s",
			found.GetPath(), found.GetContext(), stdio.Printable(string(apijson.Marshal(cmp.Or(found.GetConfig(), new(agentsv1.AgentConfig))))),
			cmp.Or(waitText(found.GetSummary()), "nothing"), cmp.Or(found.GetPaused().GetMessage(), "no"), costText(found.GetTotal()))
	})
}

func waitText(summary *agentsv1.Summary) string {
	if len(summary.GetApprovals()) > 0 {
		return "approval of " + strings.Join(summary.GetApprovals(), ", ")
	}
	return summary.GetWaitingFor()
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
					err = errors.Join(err, a.io.Print(r.GetPath()+"\t"+stdio.Row(summary.GetTitle(), summary.GetActivity(), waitText(summary))))
				}
			}
		}
		if !errs.Is(err, errs.Unavailable) || wait.For(ctx, briefWait) != nil {
			return err
		}
	}
}
