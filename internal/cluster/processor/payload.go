package processor

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

// TypePrefix starts the type of each event that the platform defines.
const TypePrefix = "events.iterate.com/"

// PlatformKind is the kind of the source of an event that no caller caused.
const PlatformKind = "platform"

// Event returns an event of the platform's, whose payload is a message's JSON.
func Event(eventType string, payload proto.Message) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: eventType, Payload: string(apijson.Marshal(payload))}
}

// ErrorText returns an error as a payload or a status shows it: its code and visible message, in at most 1 KiB.
func ErrorText(err error) string {
	visible := errs.From(err)
	text := string(visible.Code) + ": " + visible.Message
	return strings.ToValidUTF8(text[:min(len(text), 1<<10)], "")
}

// A damagedError reports an event whose payload does not parse. It does not unwrap to its cause, which is a
// BAD_REQUEST: damage is not the caller's fault.
type damagedError struct {
	event *streamsv1.Event
	cause error
}

func (e *damagedError) Error() string {
	return fmt.Sprintf("the %s event at offset %d of %s is damaged: %v", e.event.GetType(), e.event.GetOffset(), e.event.GetPath(), e.cause)
}

type pointerTo[T any] interface {
	*T
	proto.Message
}

// Decode reads the payload of an event that [Event] made, in this release or a later one. A nil event has an empty
// payload. If the payload does not parse, Decode returns nil and an internal error that names the event.
func Decode[T any, P pointerTo[T]](event *streamsv1.Event) (P, error) {
	payload := P(new(T))
	if event == nil {
		return payload, nil
	}
	if err := (apijson.Codec{SkipUnknown: true}).Unmarshal([]byte(event.GetPayload()), payload); err != nil {
		return nil, &damagedError{event, err}
	}
	return payload, nil
}

// Payload is [Decode] for reducers. A damaged event ends the reducer with a panic, which the [Fold] turns into an
// error, so all other code must call Decode.
//
// An event without [TypePrefix] is a tenant's. It may hold anything and must not break a fold, so if it does not
// parse, its payload is empty. Use Decode for a platform type that tenants may append, and ignore what it refuses.
func Payload[T any, P pointerTo[T]](event *streamsv1.Event) P {
	payload, err := Decode[T, P](event)
	if err == nil {
		return payload
	}
	if isPlatformType(event.GetType()) {
		panic(err)
	}
	return new(T)
}

func isPlatformType(eventType string) bool { return strings.HasPrefix(eventType, TypePrefix) }

// reduce calls the reducer, and returns the error of a [Payload] that failed in it.
func (p Processor[S]) reduce(state S, event *streamsv1.Event) (err error) {
	defer func() {
		switch panicked := recover().(type) {
		case nil:
		case *damagedError:
			err = panicked
		default:
			panic(panicked)
		}
	}()
	p.Reduce(state, event)
	return nil
}
