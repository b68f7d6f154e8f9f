package cli

import (
	"context"
	"iter"
	"math"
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
	commands := append([]*cobra.Command{list, streamsAppend(a), streamsRead(a), streamsTail(a)}, subscriptionCommands(a)...)
	cmd := group("streams", "Append to streams, read them and subscribe to them", commands...)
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

func printEvents(a *app, events iter.Seq2[client.Event, error], limit uint64) error {
	if limit == 0 {
		limit = math.MaxUint64
	}
	for event, err := range events {
		if err == nil {
			err = printEvent(a, event)
		}
		limit--
		if err != nil || limit == 0 {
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
