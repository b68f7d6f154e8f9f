package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/value"
)

// maxEventsInput bounds what is read, since all of it is checked before any is appended.
const maxEventsInput = 1 << 30

func streamsAppend(a *app) *cobra.Command {
	var kind string
	var events []client.EventInput
	cmd := &cobra.Command{
		Use:   "append STREAM [FILE | JSON | -]",
		Short: "Append events from JSON or JSON Lines",
		Long: `Append events from a file, an argument or standard input: {"type", "payload"?, "metadata"?,
"idempotencyKey"?, "offset"?}, one after another or in an array.

All the input is checked before any is appended. Up to 10,000 events and 16 MiB are one atomic batch,
and more go in several.`,
		Example: `  itx streams append /orders '{"type": "order/placed", "payload": {"id": 7}}'
  itx streams append /readings --type reading readings.jsonl`,
		Args: cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringVar(&kind, "type", "", "take each JSON value as the payload of an event of this `type`")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		source := append(args, "-")[1]
		name, text := "the argument", source
		if !isInlineJSON(source) {
			name = stdio.NameOf(source)
			if text, err = a.io.ReadText(cmd.Context(), source, maxEventsInput); err != nil {
				return err
			}
		}
		events, err = parseEvents(name, text, kind)
		return err
	}
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		return appendAll(ctx, a, s.here.Stream(args[0]), events)
	})
	return cmd
}

// isInlineJSON tells JSON from the name of a file. A string or a number is JSON unless a file has that name.
func isInlineJSON(source string) bool {
	if strings.IndexAny(strings.TrimSpace(source), "{[") == 0 {
		return true
	}
	_, err := os.Stat(source)
	return err != nil && value.Value(source).Check() == nil
}

func appendAll(ctx context.Context, a *app, stream *client.Stream, events []client.EventInput) error {
	var first, last client.Event
	for done := 0; done < len(events); {
		appended, err := stream.Append(ctx, nextBatch(events[done:])...)
		if err != nil && done > 0 {
			return prefixed(err, "the first %d of %d events were appended, up to offset %d", done, len(events), last.Offset)
		} else if err != nil {
			return err
		}
		if done == 0 {
			first = appended[0]
		}
		done, last = done+len(appended), appended[len(appended)-1]
		for i := 0; a.io.JSON && i < len(appended); i++ {
			if err := printEvent(a, appended[i]); err != nil {
				return err
			}
		}
	}
	switch {
	case a.io.JSON:
		return nil
	case len(events) == 1:
		return a.io.PrintDone(nil, "appended 1 event to %s, at offset %d", last.Path, last.Offset)
	}
	return a.io.PrintDone(nil, "appended %d events to %s, at offsets %d to %d", len(events), last.Path, first.Offset, last.Offset)
}

// nextBatch returns as many of the events as one append takes.
func nextBatch(events []client.EventInput) []client.EventInput {
	const overhead = 128 // The idempotency key that the SDK adds, and the framing.
	size := 0
	for i, e := range events {
		size += len(e.Type) + len(e.Payload.(client.JSON)) + len(e.Metadata.(client.JSON)) + len(e.IdempotencyKey) + overhead
		if i == processor.MaxBatchEvents || size > processor.MaxBatchBytes {
			return events[:i]
		}
	}
	return events
}
