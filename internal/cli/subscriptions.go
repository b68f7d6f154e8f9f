package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
)

func subscriptionCommands(a *app) []*cobra.Command {
	list := a.client("subscriptions STREAM", "List a stream's subscriptions, with their lag and last error", func(ctx context.Context, s session, args []string) error {
		all, err := s.here.Stream(args[0]).Subscriptions(ctx)
		if err != nil {
			return err
		}
		return stdio.PrintList(a.io, all, "KEY\tRECEIVER\tSTATE\tCURSOR\tLAG\tLAST ERROR", func(sub *client.SubscriptionInfo) []any {
			return []any{sub.GetKey(), receiverName(sub.GetReceiver()), sub.GetState(), sub.GetCursor(), sub.GetLag(), sub.GetLastError()}
		})
	})
	remove := a.verb("unsubscribe STREAM KEY", "Remove a subscription", "removed", func(ctx context.Context, s session, args []string) error {
		return s.here.Stream(args[0]).Unsubscribe(ctx, args[1])
	})
	resume := a.verb("resume STREAM KEY", "Restart a halted subscription where it stopped", "resumed", func(ctx context.Context, s session, args []string) error {
		return s.here.Stream(args[0]).Resume(ctx, args[1])
	})
	seek := a.verb("seek STREAM KEY OFFSET", "Move a subscription's cursor to an offset, beginning or now", "moved", func(ctx context.Context, s session, args []string) error {
		stream := s.here.Stream(args[0])
		after, err := parseOffset(ctx, stream, args[2])
		if err != nil {
			return err
		}
		return stream.Seek(ctx, args[1], after)
	})
	return []*cobra.Command{subscribeCommand(a), list, remove, resume, seek}
}

func subscribeCommand(a *app) *cobra.Command {
	sub := client.Subscription{Receiver: new(client.Receiver)}
	var capability, start string
	cmd := command("subscribe STREAM KEY", "Set a durable subscription")
	cmd.Example = `  itx streams subscribe /orders big --stream /orders/big --condition 'payload.total > 100' --start beginning
  itx streams subscribe /orders crm --webhook https://crm.example.com/hooks/itx`
	flags := cmd.Flags()
	flags.StringVar(&capability, "capability", "", "call the capability at this `path` with { events }")
	flags.StringVar(&sub.Receiver.Stream, "stream", "", "copy the events to this `stream`, exactly once")
	flags.StringVar(&sub.Receiver.Webhook, "webhook", "", "post { events } to this `URL`, signed")
	flags.BoolVar(&sub.Receiver.Pull, "pull", false, "keep the events for a client that pulls")
	flags.StringVar(&sub.Receiver.Secret, "secret", "", "the `path` of the secret that signs a webhook; by default one is made")
	flags.StringArrayVar(&sub.Types, "type", nil, "only events of this `type`, or with this prefix if it ends in *; repeat it for each")
	flags.StringVar(&sub.Condition, "condition", "", "only events of which this CEL `expression` over event, payload and metadata is true")
	flags.StringVar(&start, "start", "", "beginning, or the `offset` to start after; by default a new subscription starts now")
	flags.IntVar(&sub.BatchSize, "batch-size", 0, "the most events in a batch (default 100)")
	flags.IntVar(&sub.MaxAttempts, "max-attempts", 0, "the attempts at a batch before the subscription halts (default 10)")
	flags.BoolVar(&sub.SkipPoison, "skip-poison", false, "skip an event that keeps failing, and do not halt")
	cmd.MarkFlagsOneRequired("capability", "stream", "webhook", "pull")
	cmd.MarkFlagsMutuallyExclusive("capability", "stream", "webhook", "pull")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) (err error) {
		stream := s.here.Stream(args[0])
		sub.Key = args[1]
		if capability != "" {
			if sub.Receiver.Capability, err = parsePath(capability); err != nil {
				return err
			}
		}
		if start != "" {
			after, err := parseOffset(ctx, stream, start)
			if err != nil {
				return err
			}
			sub.After = &after
		}
		reply, err := stream.Subscribe(ctx, sub)
		if err != nil {
			return err
		}
		var secret string
		if reply.GetSigningSecret() != "" {
			secret = "\nsigning secret, which is not shown again: " + reply.GetSigningSecret()
		}
		return a.io.PrintDone(reply, "subscribed %s to %s, after offset %d%s", sub.Key, args[0], reply.GetSubscription().GetCursor(), secret)
	})
	return cmd
}

// parseOffset reads "beginning", "now" or an offset.
func parseOffset(ctx context.Context, stream *client.Stream, text string) (int64, error) {
	switch text {
	case "beginning":
		return 0, nil
	case "now":
		page, err := stream.Read(ctx, client.Selector{}, 1)
		return page.Head, err
	}
	offset, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, client.BadRequest.Errorf("%.40q is not beginning, now or an offset", text)
	}
	return offset, nil
}

func receiverName(r *client.Receiver) string {
	switch {
	case r.GetStream() != "":
		return "stream " + r.GetStream()
	case r.GetWebhook() != "":
		return "webhook " + r.GetWebhook()
	case r.GetPull():
		return "pull"
	}
	return "capability " + strings.Join(r.GetCapability(), ".")
}
