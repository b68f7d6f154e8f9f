package receiver

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/storage"
)

// Agents is how the receiver { agent } is reached.
type Agents interface {
	// Resolve returns the path of the agent that a ref names from a base.
	Resolve(ref, base string) (string, error)
	// Message gives the agent at a path a text from a context, at most once for a key.
	Message(ctx context.Context, from, path, text, key string) error
}

// startRun is the capability that starts a run, at most once for a key.
var startRun = []string{"runs", "start"}

// run starts a run of the receiver's script for each event.
func (c *Client) run(ctx context.Context, from *storage.Ref, record *streamsv1.SubscriptionRecord, events []*streamsv1.Event) error {
	config := record.GetSubscription()
	for _, event := range events {
		arg := value.Of(map[string]value.Value{
			"code": value.Of(config.GetReceiver().GetRun()), "key": value.Of(onceKey(from, config, event)),
			"vars": `{"event":` + value.Value(apijson.Codec{Values: true}.Append(nil, event)) + `}`,
		})
		if _, err := c.invoke(ctx, record.GetInstaller(), startRun, arg); err != nil {
			return err
		}
	}
	return nil
}

// message gives each event to the receiver's agent, as a message.
func (c *Client) message(ctx context.Context, from *storage.Ref, record *streamsv1.SubscriptionRecord, events []*streamsv1.Event) error {
	config := record.GetSubscription()
	for _, event := range events {
		shown := &streamsv1.Event{
			Offset: event.GetOffset(), CreatedAt: event.GetCreatedAt(), Path: event.GetPath(), Type: event.GetType(), Payload: event.GetPayload(), Metadata: event.GetMetadata(),
		}
		text := "An event came on a stream that you are subscribed to:\n" + string(apijson.Marshal(shown))
		if err := c.Agents.Message(ctx, record.GetInstaller().GetOrigin().GetContext(), config.GetReceiver().GetAgent(), text, onceKey(from, config, event)); err != nil {
			return err
		}
	}
	return nil
}

// onceKey returns the key under which a receiver acts on an event once, however often it is delivered.
func onceKey(from *storage.Ref, config *streamsv1.Subscription, event *streamsv1.Event) string {
	return "event:" + messageID(from, config.GetKey(), event)
}
