package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
)

// maxEventsInput bounds what is read, since all of it is checked before any is appended.
const maxEventsInput = 1 << 30

func streamsAppend(a *app) *cobra.Command {
	var kind string
	var events []client.EventInput
	cmd := command("append STREAM [FILE | JSON | -]", "Append events from JSON or JSON Lines")
	cmd.Long = `Append events from a file, an argument or standard input: {"type", "payload"?, "metadata"?,
"idempotencyKey"?, "offset"?}, one after another or in an array.

All the input is checked before any is appended. Up to 10,000 events and 16 MiB are one atomic batch,
and more go in several.`
	cmd.Example = `  itx streams append /orders '{"type": "order/placed", "payload": {"id": 7}}'
  itx streams append /readings --type reading readings.jsonl`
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
			return errs.From(err).Prefixf("the first %d of %d events were appended, up to offset %d", done, len(events), last.Offset)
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

// parseEvents reads a sequence of JSON values. Each is an event, an array of events or the body of a REST
// append; or if kind is set, a payload. An error has the name of the input and the line.
func parseEvents(name, text, kind string) (events []client.EventInput, err error) {
	decoder := jsontext.NewDecoder(strings.NewReader(text), value.Lenient)
	for {
		before := int(decoder.InputOffset())
		raw, err := decoder.ReadValue()
		if err == io.EOF { //nolint:errorlint // Only a bare one is the clean end.
			break
		} else if err != nil {
			return nil, atLine(value.Malformed(err), name, text, faultOffset(text, before, err))
		}
		start := int(decoder.InputOffset()) - len(raw)
		for _, item := range itemsOf(gjson.Parse(text[start:start+len(raw)]), kind) {
			event, err := parseEvent(item.Raw, kind)
			if err != nil {
				return nil, atLine(err, name, text, start+item.Index)
			}
			events = append(events, event)
		}
	}
	if len(events) == 0 {
		return nil, client.BadRequest.Errorf(`%s has no events; write one as {"type": "…", "payload": …}`, name)
	}
	return events, nil
}

// faultOffset returns where the JSON went wrong, or for a value that never ends, where that began.
func faultOffset(text string, before int, err error) int {
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return int(syntactic.ByteOffset)
	}
	return len(text) - len(strings.TrimLeft(text[before:], " \t\r\n"))
}

func itemsOf(v gjson.Result, kind string) (items []gjson.Result) {
	if kind != "" {
		return []gjson.Result{v}
	}
	if batch := v.Get("events"); v.IsObject() && batch.IsArray() && len(v.Map()) == 1 {
		v = batch
	}
	if !v.IsArray() {
		return []gjson.Result{v}
	}
	for _, item := range v.ForEach {
		items = append(items, item)
	}
	return items
}

func parseEvent(text, kind string) (client.EventInput, error) {
	input := &streamsv1.EventInput{}
	if kind != "" {
		input.Type, input.Payload = kind, text
	} else if err := apijson.Unmarshal([]byte(text), input); err != nil {
		return client.EventInput{}, client.BadRequest.Errorf("%v; to append each value as a payload, give --type", err)
	}
	err := validate.Request(input)
	if err == nil {
		err = processor.CheckEvent(input, agentpath.Events+"summary-updated")
	}
	return client.EventInput{
		Type: input.GetType(), Payload: client.JSON(input.GetPayload()), Metadata: client.JSON(input.GetMetadata()),
		IdempotencyKey: input.GetIdempotencyKey(), Offset: input.GetOffset(),
	}, err
}

// atLine puts the name of an input, and the line of an offset in its text, before the message of err. It keeps the code.
func atLine(err error, name, text string, offset int) error {
	return errs.From(err).Prefixf("%s, line %d", name, 1+strings.Count(text[:min(offset, len(text))], "\n"))
}
