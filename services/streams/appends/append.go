// Package appends turns callers' appends into commits, one call at a time or many in a session.
package appends

import (
	"context"
	"slices"
	"strconv"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/storage"
)

// An Owner is another service that keeps its state in streams which callers may append to. An append to one of its
// streams goes to the owner, whole, if any event has one of its types. The owner then checks and commits it.
type Owner struct {
	// Owns reports whether the stream at a path is the owner's.
	Owns func(path string) bool
	// TypePrefix starts the types of the owner's events.
	TypePrefix string
	// Capability is the owner's name in a context. The guards on CAPABILITY.PATH.append apply to such an append too.
	Capability string
	// Append takes the append. Its namespace is the caller's context, and its path starts with a slash.
	Append func(context.Context, *streamsv1.AppendRequest) ([]*streamsv1.Event, error)
}

// An Appender serves the appends of one replica.
type Appender struct {
	journal *journal.Journal
	owners  []Owner
	guards  access.Guards
	cluster streamsv1.StreamsServiceClient // routes a call to the stream's holder
	uploads *admission.Shares              // the bytes that sessions have in flight
}

// New returns an appender.
func New(j *journal.Journal, owners []Owner, guards access.Guards, cluster streamsv1.StreamsServiceClient) *Appender {
	return &Appender{journal: j, owners: owners, guards: guards, cluster: cluster, uploads: admission.NewShares()}
}

// Append commits an append that has been admitted, and routed to this replica.
func (a *Appender) Append(ctx context.Context, request *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	caller := auth.From(ctx)
	if owner := a.ownerOf(request); owner != nil {
		path := streampath.Join("/", request.GetPath())
		// The caller's context need not have the owner's capability.
		if err := a.guards.Check(ctx, caller, owner.Capability, path, "append"); err != nil && !errs.Is(err, errs.NotFound) {
			return nil, err
		}
		events, err := owner.Append(ctx, &streamsv1.AppendRequest{Namespace: caller.GetOrigin().GetContext(), Path: path, Events: request.GetEvents()})
		return &streamsv1.AppendResponse{Events: events}, err
	}
	c, err := a.prepare(ctx, caller, []*streamsv1.Source{auth.Source(caller)}, request)
	if err != nil {
		return nil, err
	}
	events, err := c.Stream.Commit(c)
	return &streamsv1.AppendResponse{Events: events}, err
}

// ownerOf returns the owner that must take an append, or nil.
func (a *Appender) ownerOf(request *streamsv1.AppendRequest) *Owner {
	for i := range a.owners {
		owner := &a.owners[i]
		hasType := func(e *streamsv1.EventInput) bool { return strings.HasPrefix(e.GetType(), owner.TypePrefix) }
		if slices.ContainsFunc(request.GetEvents(), hasType) && owner.Owns(streampath.Join("/", request.GetPath())) {
			return owner
		}
	}
	return nil
}

// prepare checks an append that no owner takes, and returns its commit.
func (a *Appender) prepare(ctx context.Context, caller *itxv1.Envelope, sources []*streamsv1.Source, request *streamsv1.AppendRequest) (*journal.Commit, error) {
	if err := processor.CheckBatch(request.GetEvents()); err != nil {
		return nil, err
	}
	for i, input := range request.GetEvents() {
		if err := processor.CheckEvent(input); err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
	}
	path, err := access.Writable(caller.GetGrant(), request.GetPath())
	if err != nil {
		return nil, err
	}
	st, err := a.journal.Open(ctx, caller.GetOrigin().GetProject(), path)
	return &journal.Commit{Stream: st, Events: keyed(request.GetEvents(), caller.GetCallKey()), Sources: sources, Writer: access.Writer(caller.GetGrant())}, err
}

// keyed gives each event that has no idempotency key one that comes from the key of its call, if that has one.
func keyed(events []*streamsv1.EventInput, callKey string) []*streamsv1.EventInput {
	if callKey == "" {
		return events
	}
	events = slices.Clone(events)
	for i, e := range events {
		if e.GetIdempotencyKey() == "" {
			events[i] = &streamsv1.EventInput{
				Type: e.GetType(), Payload: e.GetPayload(), Metadata: e.GetMetadata(), Offset: e.Offset,
				IdempotencyKey: storage.CallKeyPrefix + callKey + ":" + strconv.Itoa(i),
			}
		}
	}
	return events
}
