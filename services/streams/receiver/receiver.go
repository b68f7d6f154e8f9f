// Package receiver sends a subscription's events to a capability, a webhook, another stream, a script or an agent,
// always under the grant of whoever installed the subscription.
package receiver

import (
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/storage"
)

// A Client reaches receivers through the other services.
type Client struct {
	Guards   access.Guards
	Registry registryv1.RegistryServiceClient
	Journal  streamsv1.JournalServiceClient
	Agents   Agents
	Egress   egressv1.EgressServiceClient
	Vault    egressv1.VaultServiceClient
	// Fetch is the capability that makes HTTP requests, and fills in the placeholders in their headers.
	Fetch string
}

// Check returns a receiver as it is to be stored, or an error unless installer may send to it.
func (c *Client) Check(ctx context.Context, installer *itxv1.Envelope, to *streamsv1.Receiver) (*streamsv1.Receiver, error) {
	to, origin := proto.CloneOf(to), installer.GetOrigin()
	switch {
	case to.GetWebhook() != "":
		return to, c.checkWebhook(ctx, installer, to)
	case to.GetSecret() != "":
		return nil, errs.BadRequest.Errorf("receiver.secret signs a webhook, and this receiver is not one")
	case slices.Contains(to.GetCapability(), ""):
		return nil, errs.BadRequest.Errorf("receiver.capability has an empty segment")
	case to.GetRun() != "":
		return to, c.Guards.Check(ctx, installer, startRun...)
	case to.GetAgent() != "":
		var err error
		if to.Agent, err = c.Agents.Resolve(to.GetAgent(), origin.GetBase()); err == nil {
			_, err = access.Readable(installer.GetGrant(), to.GetAgent())
		}
		return to, err
	case to.GetStream() == "":
		return to, nil
	}
	namespace, path, err := streampath.Resolve(to.GetStream(), origin.GetBase())
	if err != nil {
		return nil, err
	}
	if namespace != "" && namespace != origin.GetProject() && namespace != origin.GetSlug() {
		return nil, errs.NotFound.Errorf("no stream at %q; a subscription copies within its own project", to.GetStream())
	}
	to.Stream = path
	return to, c.Guards.CheckAppend(ctx, installer, path)
}

// Send makes one attempt to deliver events to a subscription's receiver. trail is the deliveries that lead to whatever
// the receiver then does.
func (c *Client) Send(ctx context.Context, from *storage.Ref, record *streamsv1.SubscriptionRecord, events []*streamsv1.Event, trail []uint32) error {
	to, installer := record.GetSubscription().GetReceiver(), record.GetInstaller()
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: installer.GetGrant(), Trail: trail})
	switch {
	case to.GetStream() != "":
		return c.copy(ctx, from, record, events)
	case to.GetWebhook() != "":
		return c.post(ctx, from, record, events)
	case to.GetRun() != "":
		return c.run(ctx, from, record, events)
	case to.GetAgent() != "":
		return c.message(ctx, from, record, events)
	}
	arg := apijson.Codec{Values: true}.Append(nil, &streamsv1.AppendResponse{Events: events})
	_, err := c.invoke(ctx, installer, to.GetCapability(), value.Value(arg))
	return err
}

func (c *Client) invoke(ctx context.Context, installer *itxv1.Envelope, path []string, arg value.Value) (value.Value, error) {
	reply, err := c.Registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: installer.GetOrigin().GetContext(), Path: path, Args: string(value.Array(arg))})
	return value.Value(reply.GetResult()), err
}

// messageID names an event as one subscription delivers it, the same on every attempt.
func messageID(from *storage.Ref, key string, event *streamsv1.Event) string {
	return fmt.Sprintf("%016x-%d", xxhash.Sum64String(fmt.Sprint(from.Namespace, from.Path, "#", key, "#", event.GetCreatedAt().AsTime().UnixMilli())), event.GetOffset())
}

// copy appends events to another stream, under keys that make a second attempt change nothing. It leaves
// out an event that has been in that stream before, which cuts any cycle.
func (c *Client) copy(ctx context.Context, from *storage.Ref, record *streamsv1.SubscriptionRecord, events []*streamsv1.Event) error {
	config, installer := record.GetSubscription(), record.GetInstaller()
	commit := &streamsv1.CommitRequest{Namespace: from.Namespace, Path: config.GetReceiver().GetStream()}
	for _, event := range events {
		var via []string
		if earlier := event.GetSource().GetCopiedFrom(); earlier != nil {
			via = append(slices.Clip(earlier.GetVia()), earlier.GetPath())
		}
		if slices.Contains(via, commit.GetPath()) {
			continue
		}
		source := auth.Source(installer)
		source.Trail = event.GetSource().GetTrail()
		source.CopiedFrom = &streamsv1.Provenance{
			Namespace: from.Namespace, Path: from.Path, Offset: event.GetOffset(), Type: event.GetType(), CreatedAt: event.GetCreatedAt(), Via: via,
		}
		commit.Sources = append(commit.Sources, source)
		commit.Events = append(commit.Events, &streamsv1.EventInput{
			Type: event.GetType(), Payload: event.GetPayload(), Metadata: event.GetMetadata(),
			IdempotencyKey: processor.KeyPrefix + "copy:" + messageID(from, config.GetKey(), event),
		})
	}
	if len(commit.GetEvents()) == 0 {
		return nil
	}
	if err := c.Guards.CheckAppend(ctx, installer, commit.GetPath()); err != nil {
		return err
	}
	_, err := c.Journal.Commit(ctx, commit)
	return err
}
