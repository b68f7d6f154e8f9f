package streams

import (
	"context"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// subscribePlatform makes a commit install a subscription of the platform's own. Call the function that it
// returns once the commit has ended.
func (s *Service) subscribePlatform(c *commit, config *streamsv1.Subscription) (finish func()) {
	st := c.stream
	st.mu.Lock()
	sub := st.place(config.GetKey())
	sub.users++
	st.mu.Unlock()
	sub.changing.Lock()
	st.mu.Lock()
	defer st.mu.Unlock()
	if before := sub.record; !before.GetInstaller().GetGrant().GetPlatform() {
		config = proto.CloneOf(config)
		config.State, config.MaxAttempts, config.BatchSize = active, math.MaxInt32, defaultBatchSize
		if config.GetCursor() < 0 {
			config.Cursor = st.head
		}
		record := &streamsv1.SubscriptionRecord{Subscription: config, Epoch: ident.New(""), Installer: &itxv1.Envelope{
			Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{st.namespace}, Platform: true},
			Origin: &itxv1.Scope{Project: st.namespace, Context: st.namespace, Base: "/", Lineage: []string{st.namespace}},
		}}
		if before != nil {
			c.writes = append(c.writes, st.subscriptionWrites(before, nil)...)
		}
		// It takes no hold, so it keeps no context from expiring.
		c.writes, c.intent = append(c.writes, st.putOwn(subscriptionPrefix+config.GetKey(), record)), owes
		c.applied = func() {
			st.set(sub, record)
			s.startDelivery(st, sub)
		}
	}
	return func() {
		sub.changing.Unlock()
		st.mu.Lock()
		defer st.mu.Unlock()
		sub.users--
		st.tidy(sub)
	}
}

// checkNotPlatform returns an error if a subscription is the platform's own, which must miss no event.
func checkNotPlatform(record *streamsv1.SubscriptionRecord) error {
	if !record.GetInstaller().GetGrant().GetPlatform() {
		return nil
	}
	return errs.Forbidden.Errorf("the subscription %q is the platform's own, and cannot be removed, replaced or moved forward", record.GetSubscription().GetKey())
}

func (j journal) Broadcast(ctx context.Context, request *streamsv1.BroadcastRequest) (*streamsv1.BroadcastResponse, error) {
	st, err := j.s.open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	for _, signal := range request.GetSignals() {
		st.signal(&streamsv1.Signal{Type: signal.GetType(), Payload: signal.GetPayload(), Source: platformSource})
	}
	return &streamsv1.BroadcastResponse{}, nil
}

// isForAgents reports whether an append has an event that only the agents service can judge.
func isForAgents(request *streamsv1.AppendRequest) bool {
	return slices.ContainsFunc(request.GetEvents(), func(e *streamsv1.EventInput) bool { return strings.HasPrefix(e.GetType(), agentpath.Events) }) &&
		agentpath.Is(streampath.Join("/", request.GetPath()))
}

func (s *Service) appendThroughAgents(ctx context.Context, request *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	caller, path := auth.From(ctx), streampath.Join("/", request.GetPath())
	// A gate on the call's other spelling holds too, though the context need not inherit `agents`.
	if err := s.admit(ctx, caller, "agents", path, "append"); err != nil && !errs.Is(err, errs.NotFound) {
		return nil, err
	}
	appended, err := s.agents.Append(ctx, &agentsv1.AppendRequest{Namespace: caller.GetOrigin().GetContext(), Path: path, Events: request.GetEvents()})
	return &streamsv1.AppendResponse{Events: appended.GetEvents()}, err
}
