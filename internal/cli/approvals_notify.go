package cli

import (
	"context"

	"github.com/spf13/cobra"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func approvalsNotify(a *app) *cobra.Command {
	var to string
	cmd := a.client("notify KEY CONNECTION", "Send the context's held calls through Slack, Telegram or email", func(ctx context.Context, s session, args []string) error {
		reply, err := agentsv1.NewNotifyServiceClient(s.Conn()).SetNotifier(ctx, &agentsv1.SetNotifierRequest{Ref: s.here.Ref(), Key: args[0], Connection: args[1], To: to})
		return a.finish(err, reply.GetNotifier(), "set the notifier %s", args[0])
	})
	cmd.Flags().StringVar(&to, "to", "", "the `address`: a channel's, a chat's or a user's id, or an email (default: each person who may decide)")
	return cmd
}

func approvalsNotifiers(a *app) *cobra.Command {
	return a.client("notifiers", "List where held calls are sent", func(ctx context.Context, s session, _ []string) error {
		reply, err := agentsv1.NewNotifyServiceClient(s.Conn()).ListNotifiers(ctx, &agentsv1.ListNotifiersRequest{Ref: s.here.Ref()})
		if err != nil {
			return err
		}
		return stdio.PrintList(a.io, reply.GetNotifiers(), "KEY\tCONNECTION\tTO\tCONTEXT", func(n *agentsv1.Notifier) []any {
			return []any{n.GetKey(), n.GetConnection(), n.GetTo(), n.GetContext()}
		})
	})
}

func approvalsUnnotify(a *app) *cobra.Command {
	return a.verb("unnotify KEY", "Remove a notifier", "removed", func(ctx context.Context, s session, args []string) error {
		_, err := agentsv1.NewNotifyServiceClient(s.Conn()).RemoveNotifier(ctx, &agentsv1.RemoveNotifierRequest{Ref: s.here.Ref(), Key: args[0]})
		return err
	})
}
