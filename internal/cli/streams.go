package cli

import (
	"context"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wire/apijson"
)

func streamsCommand(a *app) *cobra.Command {
	list := a.client("list [PREFIX]", "List streams by path", func(ctx context.Context, s session, args []string) error {
		return stdio.PrintAll(a.io, s.here.Streams(ctx, strings.Join(args, "")), "PATH\tEVENTS\tCREATED", func(info *client.StreamInfo) []any {
			return []any{info.GetPath(), info.GetHeadOffset(), info.GetCreatedAt()}
		})
	})
	subscriptions := a.client("subscriptions STREAM", "List a stream's subscriptions, with their lag and last error", a.listSubscriptions)
	unsubscribe := a.verb("unsubscribe STREAM KEY", "Remove a subscription", "removed", func(ctx context.Context, s session, args []string) error {
		return s.here.Stream(args[0]).Unsubscribe(ctx, args[1])
	})
	resume := a.verb("resume STREAM KEY", "Restart a halted subscription where it stopped", "resumed", func(ctx context.Context, s session, args []string) error {
		return s.here.Stream(args[0]).Resume(ctx, args[1])
	})
	seek := a.verb("seek STREAM KEY OFFSET", "Move a subscription's cursor to an offset, beginning or now", "moved", seekSubscription)
	cmd := group("streams", "Append to streams, read them and subscribe to them",
		list, streamsAppend(a), streamsRead(a), streamsTail(a), subscribeCommand(a), subscriptions, unsubscribe, resume, seek,
		streamsTrim(a), streamsRetain(a), streamsDelete(a))
	cmd.Long = cmd.Short + ".\nA STREAM is /path from the project's root, path under the context's base, or project:/path."
	return cmd
}

func selectorFlags(cmd *cobra.Command, from *client.Selector, limit *uint64) {
	cmd.Flags().Int64Var(&from.After, "after", 0, "start after this `offset`")
	cmd.Flags().StringArrayVar(&from.Types, "type", nil, "only events of this `type`, or with this prefix if it ends in *; repeat it for each")
	cmd.Flags().Uint64VarP(limit, "limit", "n", 0, "stop after this `many` events")
}

func streamsRead(a *app) *cobra.Command {
	var from client.Selector
	var limit uint64
	cmd := a.client("read STREAM", "Print a stream's events as JSON Lines", func(ctx context.Context, s session, args []string) error {
		return printEvents(a, s.here.Stream(args[0]).Events(ctx, from), limit)
	})
	selectorFlags(cmd, &from, &limit)
	return cmd
}

func streamsTail(a *app) *cobra.Command {
	var from client.Selector
	var limit uint64
	var fromNow, signals bool
	cmd := command("tail STREAM", "Print a stream's events as JSON Lines, and then each new one")
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, args []string) error {
		options := client.TailOptions{After: from.After, Types: from.Types, FromNow: fromNow}
		if signals {
			options.OnSignal = func(signal client.Signal) {
				// A failed write fails again at the next event.
				_ = a.io.PrintLine(apijson.Marshal(&streamsv1.Signal{Type: signal.Type, Payload: string(signal.Payload), Source: signal.Source}))
			}
		}
		return printEvents(a, s.here.Stream(args[0]).Tail(ctx, options), limit)
	})
	selectorFlags(cmd, &from, &limit)
	cmd.Flags().BoolVar(&fromNow, "from-now", false, "print only new events")
	cmd.Flags().BoolVar(&signals, "signals", false, "print signals too, which have no offset")
	cmd.MarkFlagsMutuallyExclusive("after", "from-now")
	return cmd
}

// printEvents prints at most limit events, or with 0 all of them.
func printEvents(a *app, events iter.Seq2[client.Event, error], limit uint64) error {
	var printed uint64
	for event, err := range events {
		if err == nil {
			err = printEvent(a, event)
		}
		printed++
		if err != nil || printed == limit {
			return err
		}
	}
	return nil
}

func printEvent(a *app, e client.Event) error {
	return a.io.PrintLine(apijson.Marshal(&streamsv1.Event{
		Offset: e.Offset, CreatedAt: timestamppb.New(e.CreatedAt), Path: e.Path, Type: e.Type,
		Payload: string(e.Payload), Metadata: string(e.Metadata), IdempotencyKey: e.IdempotencyKey, Source: e.Source,
	}))
}

func subscribeCommand(a *app) *cobra.Command {
	sub := client.Subscription{Receiver: new(client.Receiver)}
	var capability, start, scriptFile string
	cmd := command("subscribe STREAM KEY", "Set a durable subscription")
	cmd.Example = `  itx streams subscribe /orders big --stream /orders/big --condition 'payload.total > 100' --start beginning
  itx streams subscribe /orders crm --webhook https://crm.example.com/hooks/itx`
	flags := cmd.Flags()
	flags.StringVar(&capability, "capability", "", "call the capability at this `path` with { events }")
	flags.StringVar(&sub.Receiver.Stream, "stream", "", "copy the events to this `stream`, exactly once")
	flags.StringVar(&sub.Receiver.Webhook, "webhook", "", "post { events } to this `URL`, signed")
	flags.BoolVar(&sub.Receiver.Pull, "pull", false, "keep the events for a client that pulls")
	flags.StringVar(&scriptFile, "run", "", "run the script in this `file` once for each event, which it gets as vars.event")
	flags.StringVar(&sub.Receiver.Agent, "agent", "", "give each event as a message to the agent at this `path`")
	flags.StringVar(&sub.Receiver.Secret, "secret", "", "the `path` of the secret that signs a webhook; by default one is made")
	flags.StringArrayVar(&sub.Types, "type", nil, "only events of this `type`, or with this prefix if it ends in *; repeat it for each")
	flags.StringVar(&sub.Condition, "condition", "", "only events of which this CEL `expression` over event, payload and metadata is true")
	flags.StringVar(&start, "start", "", "beginning, or the `offset` to start after; by default a new subscription starts now")
	flags.IntVar(&sub.BatchSize, "batch-size", 0, "the most events in a batch (default 100)")
	flags.IntVar(&sub.MaxAttempts, "max-attempts", 0, "the attempts at a batch before the subscription halts (default 10)")
	flags.BoolVar(&sub.SkipPoison, "skip-poison", false, "skip an event that keeps failing, and halt only after five in a row")
	cmd.MarkFlagsOneRequired("capability", "stream", "webhook", "pull", "run", "agent")
	cmd.MarkFlagsMutuallyExclusive("capability", "stream", "webhook", "pull", "run", "agent")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) (err error) {
		stream := s.here.Stream(args[0])
		sub.Key = args[1]
		if capability != "" {
			if sub.Receiver.Capability, err = parsePath(capability); err != nil {
				return err
			}
		}
		if scriptFile != "" {
			var script client.Script
			if err := readScript(ctx, a, scriptFile, &script); err != nil {
				return err
			}
			sub.Receiver.Run = script.Code
		}
		if start != "" {
			after, err := parseOffset(ctx, stream, start)
			if err != nil {
				return err
			}
			sub.After = &after
		}
		reply, err := stream.Subscribe(ctx, sub)
		var secret string
		if reply.GetSigningSecret() != "" {
			secret = "\nsigning secret, which is not shown again: " + reply.GetSigningSecret()
		}
		return a.finish(err, reply, "subscribed %s to %s, after offset %d%s", sub.Key, args[0], reply.GetSubscription().GetCursor(), secret)
	})
	return cmd
}

func seekSubscription(ctx context.Context, s session, args []string) error {
	stream := s.here.Stream(args[0])
	after, err := parseOffset(ctx, stream, args[2])
	if err != nil {
		return err
	}
	return stream.Seek(ctx, args[1], after)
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

func (a *app) listSubscriptions(ctx context.Context, s session, args []string) error {
	all, err := s.here.Stream(args[0]).Subscriptions(ctx)
	if err != nil {
		return err
	}
	return stdio.PrintList(a.io, all, "KEY\tRECEIVER\tSTATE\tCURSOR\tLAG\tSKIPPED\tLAST ERROR", func(sub *client.SubscriptionInfo) []any {
		return []any{sub.GetKey(), receiverName(sub.GetReceiver()), sub.GetState(), sub.GetCursor(), sub.GetLag(), sub.GetSkipped(), sub.GetLastError()}
	})
}

func receiverName(r *client.Receiver) string {
	switch {
	case r.GetStream() != "":
		return "stream " + r.GetStream()
	case r.GetWebhook() != "":
		return "webhook " + r.GetWebhook()
	case r.GetRun() != "":
		return "run " + stdio.FirstWords(r.GetRun())
	case r.GetAgent() != "":
		return "agent " + r.GetAgent()
	case r.GetPull():
		return "pull"
	}
	return "capability " + strings.Join(r.GetCapability(), ".")
}
