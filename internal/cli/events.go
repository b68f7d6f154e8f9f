package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
)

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

// prefixed returns err with where it happened before its message. It keeps the code.
func prefixed(err error, format string, args ...any) error {
	return errs.From(err).Prefixf("%s", fmt.Sprintf(format, args...))
}

// atLine is prefixed for an offset in the text of a named input.
func atLine(err error, name, text string, offset int) error {
	return prefixed(err, "%s, line %d", name, 1+strings.Count(text[:min(offset, len(text))], "\n"))
}
