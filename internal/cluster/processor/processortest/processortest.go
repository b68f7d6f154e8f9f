// Package processortest checks what every reducer must keep to, on seeded random journals.
package processortest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
)

const (
	journals      = 12
	journalLength = 40
)

// Payloads has, for each type of event, a message of its payload's type.
type Payloads map[string]proto.Message

// Run folds random journals of the given events. It requires that a fold which starts from a snapshot at any
// offset ends in the same state as the whole one, and that no message which a reader may have kept is changed.
// If check is not nil, it is given each state and the events that led to it.
func Run[S proto.Message](t *testing.T, p processor.Processor[S], payloads Payloads, check func(t *testing.T, state S, events []*streamsv1.Event)) {
	t.Helper()
	for seed := range uint64(journals) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			events := journal(rand.New(rand.NewPCG(seed, 0)), payloads) //nolint:gosec // A seed repeats a failure.
			whole, kept := blank[S](), map[proto.Message]proto.Message{}
			var snapshots [][]byte
			for i, event := range events {
				snapshots = append(snapshots, processor.Record("", whole).GetValue())
				p.Reduce(whole, event)
				eachWithin(whole.ProtoReflect(), func(m proto.Message) {
					if kept[m] == nil {
						kept[m] = proto.Clone(m)
					}
				})
				if check != nil {
					check(t, whole, events[:i+1])
				}
			}
			require.True(t, slices.ContainsFunc(snapshots, func(s []byte) bool { return len(s) > 0 }), "no event changed the state")
			for m, was := range kept {
				require.True(t, proto.Equal(was, m), "a reader's %v became %v", was, m)
			}
			for offset, snapshot := range snapshots {
				state := blank[S]()
				require.NoError(t, proto.Unmarshal(snapshot, state))
				for _, event := range events[offset:] {
					p.Reduce(state, event)
				}
				require.True(t, proto.Equal(whole, state), "from a snapshot at offset %d:\n%v\nand not:\n%v", offset, state, whole)
			}
		})
	}
}

func blank[S proto.Message]() (state S) { return state.ProtoReflect().New().Interface().(S) }

// eachWithin visits the messages that m holds directly.
func eachWithin(m protoreflect.Message, visit func(proto.Message)) {
	for field, v := range m.Range {
		switch {
		case field.IsMap():
			for _, item := range v.Map().Range {
				if field.MapValue().Message() != nil {
					visit(item.Message().Interface())
				}
			}
		case field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				visit(v.List().Get(i).Message().Interface())
			}
		default:
			visit(v.Message().Interface())
		}
	}
}

func journal(r *rand.Rand, payloads Payloads) (events []*streamsv1.Event) {
	types := slices.Sorted(maps.Keys(payloads))
	for offset := range int64(journalLength) {
		eventType := types[r.IntN(len(types))]
		payload := payloads[eventType].ProtoReflect().New()
		fill(r, payload, 3)
		events = append(events, &streamsv1.Event{
			Offset: offset + 1, CreatedAt: timestamppb.New(time.Unix(offset, 0)),
			Type: eventType, Payload: processor.Event(eventType, payload.Interface()).GetPayload(),
		})
	}
	return events
}

// fill sets most fields of m. Each takes one of very few values, so that events often speak of the same thing.
func fill(r *rand.Rand, m protoreflect.Message, depth int) {
	for _, field := range apijson.ShapeOf(m.Descriptor()).Fields {
		switch {
		case r.IntN(6) == 0, field.IsMap(), field.Message() != nil && depth == 0:
		case field.ContainingOneof() != nil && m.WhichOneof(field.ContainingOneof()) != nil:
		case field.IsList():
			list := m.Mutable(field.FieldDescriptor).List()
			for range 1 + r.IntN(4)/3 {
				list.Append(filled(r, field, list.NewElement(), depth))
			}
		default:
			m.Set(field.FieldDescriptor, filled(r, field, m.NewField(field.FieldDescriptor), depth))
		}
	}
}

func filled(r *rand.Rand, field *apijson.Field, blank protoreflect.Value, depth int) protoreflect.Value {
	n := 1 + r.Int32N(2)
	switch blank.Interface().(type) {
	case protoreflect.Message:
		fill(r, blank.Message(), depth-1)
	case string:
		if field.Raw {
			return protoreflect.ValueOf(fmt.Sprintf(`{"n":%d}`, n))
		}
		return protoreflect.ValueOf(fmt.Sprint("s", n))
	case bool:
		return protoreflect.ValueOf(n == 1)
	case int32:
		return protoreflect.ValueOf(n)
	case int64:
		return protoreflect.ValueOf(int64(n))
	}
	return blank
}
