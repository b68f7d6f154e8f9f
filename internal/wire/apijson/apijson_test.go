package apijson_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

func TestJSONRoundTripsByteForByte(t *testing.T) {
	for text, into := range map[string]proto.Message{
		`{"events":[],"headOffset":0}`: new(streamsv1.ReadResponse),
		`{"offset":9007199254740993,"createdAt":"2030-01-31T09:00:00.120Z","type":"\"é\n","payload":{"b": 1.0,"a":"\u0000","b":2},"source":{"trail":[4294967295]}}`: new(streamsv1.Event),
		`{"type":"a","payload":null,"offset":0}`:   new(streamsv1.EventInput),
		`{"key":"k","value":"AP8="}`:               new(streamsv1.Record),
		`{"result":{"$itx":"bigint","value":"1"}}`: new(registryv1.InvokeResponse),
	} {
		require.NoError(t, apijson.Unmarshal([]byte(text), into))
		assert.Equal(t, text, string(apijson.Marshal(into)))
	}
}

func TestOtherSpellingsAreRead(t *testing.T) {
	var request streamsv1.ScheduleRequest
	require.NoError(t, apijson.Unmarshal([]byte(" {\r\n\"after_ms\": 1e3, \"cron\": null, \"at\": \"2030-01-31T10:00:00+01:00\"}\n"), &request))
	assert.JSONEq(t, `{"afterMs":1000,"at":"2030-01-31T09:00:00.000Z"}`, string(apijson.Marshal(&request)))

	var event streamsv1.Event
	require.NoError(t, apijson.Codec{SkipUnknown: true}.Unmarshal([]byte(`{"later":{"a":[1]},"type":"t"}`), &event))
	assert.Equal(t, "t", event.GetType())
}

func TestBadJSONNamesItsPlace(t *testing.T) {
	for text, words := range map[string]string{
		``:                                       "empty",
		`[]`:                                     "expected an object",
		`{"events":[{"type":"a"}`:                "ends early",
		`{"events":[]} x`:                        "more text",
		`{"events":[}`:                           "malformed JSON at byte",
		"{\"events\":[{\"type\":\"\xff\"}]}":     "UTF-8",
		`{"events":{}}`:                          `"events" must be an array`,
		`{"events":[{},null]}`:                   `"events[1]" must be an object`,
		`{"events":[{"typ":"a"}]}`:               `unknown field "events[0].typ"; the fields there are offset, createdAt`,
		`{"events":[{"type":1}]}`:                `"events[0].type" must be a string`,
		`{"headOffset":"1"}`:                     "whole number",
		`{"headOffset":1.5}`:                     "whole number",
		`{"headOffset":9223372036854775808}`:     "whole number",
		`{"events":[{"source":{"trail":[-1]}}]}`: `"events[0].source.trail[0]" must be a number that fits`,
		`{"events":[{"createdAt":"2030-01-31T09:00:00"}]}`: "with its zone",
	} {
		err := apijson.Unmarshal([]byte(text), new(streamsv1.ReadResponse))
		require.ErrorContains(t, err, words, text)
		assert.True(t, errs.Is(err, errs.BadRequest), text)
	}
}

func TestInAValueAPayloadIsEscaped(t *testing.T) {
	values, event := apijson.Codec{Values: true}, &streamsv1.EventInput{Payload: `{"$itx":"live","id":"a.b"}`}
	text := values.Append(nil, event)
	assert.JSONEq(t, `{"payload":{"$itx":"json","value":{"$itx":"live","id":"a.b"}}}`, string(text))
	var back streamsv1.EventInput
	require.NoError(t, values.Unmarshal(text, &back))
	assert.Equal(t, event.GetPayload(), back.GetPayload())
	assert.ErrorContains(t, values.Unmarshal(apijson.Marshal(event), &back), "function")
}

func TestCheckFindsWhatGRPCLetsIn(t *testing.T) {
	check := func(second *streamsv1.EventInput) error {
		return apijson.Check(&streamsv1.AppendRequest{Events: []*streamsv1.EventInput{{Payload: "1"}, second}})
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	require.NoError(t, check(&streamsv1.EventInput{Payload: nested(limits.JSONDepth)}))
	assert.True(t, errs.Is(check(&streamsv1.EventInput{Payload: nested(limits.JSONDepth + 1)}), errs.LimitExceeded))
	require.ErrorContains(t, check(&streamsv1.EventInput{Metadata: `{},"source":{}`}), "events[1].metadata: malformed JSON")

	newer := new(streamsv1.EventInput)
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	assert.ErrorContains(t, check(newer), "events[1]: unknown field number 99")
}
