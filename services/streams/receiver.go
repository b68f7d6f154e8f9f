package streams

import (
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// checkReceiver returns a receiver as it is stored, if installer may send to it.
func (s *Service) checkReceiver(ctx context.Context, installer *itxv1.Envelope, receiver *streamsv1.Receiver) (*streamsv1.Receiver, error) {
	receiver, origin := proto.CloneOf(receiver), installer.GetOrigin()
	switch {
	case receiver.GetWebhook() != "":
		return receiver, s.checkWebhook(ctx, installer, receiver)
	case receiver.GetSecret() != "":
		return nil, errs.BadRequest.Errorf("receiver.secret signs a webhook, and this receiver is not one")
	case slices.Contains(receiver.GetCapability(), ""):
		return nil, errs.BadRequest.Errorf("receiver.capability has an empty segment")
	case receiver.GetStream() == "":
		return receiver, nil
	}
	namespace, path, err := streampath.Resolve(receiver.GetStream(), origin.GetBase())
	if err != nil {
		return nil, err
	}
	if namespace != "" && namespace != origin.GetProject() && namespace != origin.GetSlug() {
		return nil, errs.NotFound.Errorf("no stream at %q; a subscription copies within its own project", receiver.GetStream())
	}
	receiver.Stream = path
	return receiver, s.checkMayAppend(ctx, installer, path)
}

// checkMayAppend returns an error unless installer could append to a stream now.
func (s *Service) checkMayAppend(ctx context.Context, installer *itxv1.Envelope, path string) error {
	if _, err := checkWritable(installer.GetGrant(), path); err != nil {
		return err
	}
	return s.admit(ctx, installer, "streams", path, "append")
}

func (s *Service) admit(ctx context.Context, installer *itxv1.Envelope, path ...string) error {
	_, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: installer.GetGrant(), Ref: installer.GetOrigin().GetContext(), Path: path})
	return err
}

// send hands a batch to its subscription's receiver.
func (s *Service) send(ctx context.Context, st *stream, b batch, trail []uint32) error {
	receiver, installer := b.record.GetSubscription().GetReceiver(), b.record.GetInstaller()
	if receiver.GetStream() != "" {
		return s.copy(ctx, st, b)
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: installer.GetGrant(), Trail: trail})
	if receiver.GetWebhook() != "" {
		return s.post(ctx, st, b)
	}
	events := apijson.Codec{Values: true}.Append(nil, &streamsv1.AppendResponse{Events: b.events})
	_, err := s.invoke(ctx, installer, receiver.GetCapability(), value.Value(events))
	return err
}

func (s *Service) invoke(ctx context.Context, installer *itxv1.Envelope, path []string, arg value.Value) (value.Value, error) {
	reply, err := s.registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: installer.GetOrigin().GetContext(), Path: path, Args: string(value.Array(arg))})
	return value.Value(reply.GetResult()), err
}

// messageID names an event as one subscription delivers it, the same on every attempt.
func (st *stream) messageID(key string, event *streamsv1.Event) string {
	return fmt.Sprintf("%016x-%d", xxhash.Sum64String(fmt.Sprint(st.namespace, st.path, "#", key, "#", event.GetCreatedAt().AsTime().UnixMilli())), event.GetOffset())
}

// copy appends a batch to another stream, under keys that make a second attempt change nothing. It leaves
// out an event that has been in that stream before, which cuts any cycle.
func (s *Service) copy(ctx context.Context, st *stream, b batch) error {
	config, installer := b.record.GetSubscription(), b.record.GetInstaller()
	commit := &streamsv1.CommitRequest{Namespace: st.namespace, Path: config.GetReceiver().GetStream()}
	for _, event := range b.events {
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
			Namespace: st.namespace, Path: st.path, Offset: event.GetOffset(), Type: event.GetType(), CreatedAt: event.GetCreatedAt(), Via: via,
		}
		commit.Sources = append(commit.Sources, source)
		commit.Events = append(commit.Events, &streamsv1.EventInput{
			Type: event.GetType(), Payload: event.GetPayload(), Metadata: event.GetMetadata(),
			IdempotencyKey: processor.KeyPrefix + "copy:" + st.messageID(config.GetKey(), event),
		})
	}
	if len(commit.GetEvents()) == 0 {
		return nil
	}
	if err := s.checkMayAppend(ctx, installer, commit.GetPath()); err != nil {
		return err
	}
	_, err := s.journal.Commit(ctx, commit)
	return err
}
