package apijson_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

// messages have between them each kind of field that the API uses.
var messages = []proto.Message{
	&streamsv1.ReadResponse{}, &streamsv1.Event{}, &streamsv1.ScheduleRequest{}, &streamsv1.CommitRequest{}, &streamsv1.SubscribeRequest{},
	&registryv1.NarrowRequest{}, &registryv1.CapabilityProvided{}, &registryv1.InvokeRequest{}, &egressv1.Approval{},
}

func FuzzWhatIsReadIsJSONAndIsReadAgain(f *testing.F) {
	for _, seed := range []string{
		`{"events":[{"offset":1e3,"type":"\ud800","payload":{"$itx":"bigint","value":"1"},"source":{"trail":[4294967295]}}],"headOffset":-0}`,
		`{"after_ms":5,"at":"2030-01-31T10:00:00.0001+01:00","event":{"type":"t","payload":null}}`,
		`{"at":{"$itx":"date","value":"2030-01-31T09:00:00.000Z"}}`, `{"at":"9999-12-31T23:59:59-01:00"}`, `{"at":"0000-01-01T00:00:00+01:00"}`,
		`{"records":[{"key":"k","value":"AP8="}]}`, `{"allow":[["a","b"],[]],"name":null}`, `{"live":{},"alias":{"path":["a"]},"meta":{}}`,
		`{"path":["a"],"args":[{"$itx":"undefined"}]}`, `{"call":{"bodyBase64":""},"outcome":{"omitted":true}}`, "{}\u00a0", `{"events":[}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, codec := range []apijson.Codec{{}, {Values: true, SkipUnknown: true}} {
			for _, kind := range messages {
				first, second := kind.ProtoReflect().New().Interface(), kind.ProtoReflect().New().Interface()
				if err := codec.Unmarshal([]byte(text), first); err != nil {
					require.Contains(t, []errs.Code{errs.BadRequest, errs.LimitExceeded}, errs.From(err).Code)
					continue
				}
				require.True(t, json.Valid([]byte(text)), "it took what is not JSON")
				if apijson.Check(first) != nil {
					require.Greater(t, strings.Count(text, "[")+strings.Count(text, "{"), limits.JSONDepth)
					continue
				}
				written := codec.Append(nil, first)
				require.NoError(t, codec.Unmarshal(written, second), "%s", written)
				require.Equal(t, string(written), string(codec.Append(nil, second)))
			}
		}
	})
}

// A message that came over gRPC is written into journals and replies, so its JSON must hold no more and no less.
func FuzzWhatGRPCLetsInSurvivesAsJSON(f *testing.F) {
	for _, seed := range []proto.Message{
		&streamsv1.CommitRequest{
			Events: []*streamsv1.EventInput{{Type: "\"", Payload: `{"a": 1.0}`, Metadata: `{},"offset":1`}}, Records: []*streamsv1.Record{{Value: []byte{0xff}}},
		},
		&streamsv1.CommitRequest{Events: []*streamsv1.EventInput{{Payload: `null`}}, Fences: []*streamsv1.Fence{{Epoch: math.MaxInt64}}},
		&streamsv1.Event{CreatedAt: &timestamppb.Timestamp{Seconds: 1 << 40}},
		&streamsv1.ScheduleRequest{Key: "k", Event: &streamsv1.EventInput{Type: "t"}},
		&registryv1.NarrowRequest{Allow: []*registryv1.Path{{Items: []string{"a", "\x00"}}, {}}},
	} {
		wire, err := proto.Marshal(seed)
		require.NoError(f, err)
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		for _, kind := range messages {
			first, second := kind.ProtoReflect().New().Interface(), kind.ProtoReflect().New().Interface()
			if proto.Unmarshal(wire, first) != nil || apijson.Check(first) != nil {
				continue
			}
			written := apijson.Marshal(first)
			require.True(t, json.Valid(written), "%s", written)
			require.NoError(t, apijson.Unmarshal(written, second), "%s", written)
			// The space around a field's JSON is not kept.
			compact := func(text []byte) []byte {
				return slices.DeleteFunc(text, func(c byte) bool { return c <= ' ' })
			}
			require.Equal(t, string(compact(written)), string(compact(apijson.Marshal(second))))
		}
	})
}

func TestANumberThatWouldBeRoundedIsRefused(t *testing.T) {
	err := apijson.Unmarshal([]byte(`{"headOffset":9007199254740993.0}`), new(streamsv1.ReadResponse))
	assert.ErrorContains(t, err, "whole number")
}
