package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

const fromDefaults = "defaults"

// Describe implements [registryv1.RegistryServiceServer].
func (s *Service) Describe(ctx context.Context, request *registryv1.DescribeRequest) (*registryv1.DescribeResponse, error) {
	caller := auth.From(ctx)
	n, err := s.resolve(ctx, caller.GetGrant(), request.GetRef())
	if err != nil {
		return nil, err
	}
	if ctx, err = nest(ctx, n.scope, []string{"describe"}); err != nil {
		return nil, err
	}
	return s.describe(ctx, &call{grant: caller.GetGrant(), origin: n})
}

func (s *Service) describe(ctx context.Context, c *call) (*registryv1.DescribeResponse, error) {
	scope := c.origin.scope
	description := &registryv1.DescribeResponse{
		Context: scope.GetContext(), Project: scope.GetProject(), Base: scope.GetBase(),
		Name: c.origin.created.GetName(), Parent: c.origin.created.GetParent(),
	}
	gone := map[string]bool{}
	for n := c.origin; n != nil; n = n.parent {
		if err := s.checkProviders(ctx, n, gone); err != nil {
			return nil, err
		}
		if c.grant.GetKind() != auth.Approver {
			description.Guards = append(description.Guards, guardsOf(n.guards(), c.from(n))...)
		}
	}
	listing := s.list(c, 0, gone)
	listed, err := s.withRosters(ctx, c, listing)
	if err != nil {
		return nil, err
	}
	for _, l := range listed {
		if l.Entry.GetTypes() == "" && len(l.Members) > 0 {
			l.Entry.Types = catalog.Declarations(l.Entry.GetPath(), l.Members)
		}
	}
	remote, err := s.remoteEntries(ctx, c, listing)
	if err != nil {
		return nil, errs.From(err).Prefixf("describing the parent")
	}
	description.Capabilities = slices.Concat(listing.entries, remote)
	return description, c.origin.fold.Tenure().Check()
}

// remoteEntries returns what a listing shows of a parent that is another server or a worker, if it has one.
func (s *Service) remoteEntries(ctx context.Context, c *call, l *listing) (entries []*registryv1.Entry, _ error) {
	if l.remote == nil {
		return nil, nil
	}
	result, err := s.askRemoteParent(ctx, l.remote, capability.Call{Self: c.handle(0), Path: []string{"describe"}})
	remote := new(registryv1.DescribeResponse)
	if err == nil {
		err = apijson.Codec{Values: true, SkipUnknown: true}.Unmarshal([]byte(result), remote)
	}
	if err != nil {
		return nil, err
	}
	for _, entry := range remote.GetCapabilities() {
		if path := entry.GetPath(); len(path) > 0 && !s.staysHere(path) && l.atRemote.shows(path) {
			entry.From = cmp.Or(entry.GetFrom(), remote.GetContext(), parentVerb)
			entries = append(entries, l.atRemote.redacted(entry))
		}
	}
	return entries, nil
}

// from returns how a description of the call's origin names a context.
func (c *call) from(n *node) string {
	if n == c.origin {
		return ""
	}
	return n.scope.GetContext()
}

func guardsOf(installed []*registryv1.GuardInstalled, from string) (guards []*registryv1.Guard) {
	for _, g := range installed {
		guard := proto.CloneOf(g.GetGuard())
		guard.From = from
		guards = append(guards, guard)
	}
	return guards
}

// entryOf returns all that may be shown of an entry, given the sessions that are known to have gone.
func entryOf(provision *registryv1.Provision, from string, gone map[string]bool) *registryv1.Entry {
	p := provision.GetProvided()
	entry := &registryv1.Entry{
		Name: strings.Join(p.GetPath(), "."), Path: p.GetPath(), Kind: kindOf(p), From: from,
		Instructions: p.GetInstructions(), Types: p.GetTypes(), Meta: p.GetMeta(), Group: p.GetGroup(), Members: p.GetMembers(),
	}
	if p.GetLive() != nil {
		entry.Connected = new(slices.ContainsFunc(provision.GetProviders(), func(p *registryv1.Provider) bool { return !gone[p.GetSession()] }))
	}
	return entry
}

func entryOfDefault(d capability.Default) *registryv1.Entry {
	entry := &registryv1.Entry{Name: d.Name, Path: []string{d.Name}, Kind: loopbackKind, From: fromDefaults, Instructions: d.Instructions}
	if d.Binding != nil {
		entry.Kind = bindingKind
	}
	return entry
}

const loopbackKind = "loopback"

func kindOf(p *registryv1.CapabilityProvided) string {
	switch {
	case p.GetLive() != nil:
		return "live"
	case p.GetAlias() != nil:
		return "alias"
	case p.GetDurableObject() != nil:
		return objectKind
	case p.GetAddress() != nil:
		return p.GetAddress().GetType()
	}
	return loopbackKind
}

// WatchContext implements [registryv1.RegistryServiceServer].
func (s *Service) WatchContext(request *registryv1.WatchContextRequest, stream grpc.ServerStreamingServer[registryv1.WatchContextResponse]) error {
	ctx := stream.Context()
	n, _, err := s.enter(ctx, request.GetRef(), "contexts", "liveState")
	if err != nil {
		return err
	}
	if err := cmp.Or(n.fold.WaitUntilProcessed(ctx, request.GetOffset()), s.checkProviders(ctx, n, map[string]bool{})); err != nil {
		return err
	}
	return n.fold.Watch(ctx, func(state *registryv1.ContextState) (value.Value, error) {
		if state.GetDeleted() {
			return "", notFound(request.GetRef())
		}
		own := &registryv1.DescribeResponse{Context: n.scope.GetContext(), Base: n.scope.GetBase(), Guards: guardsOf(state.GetGuards(), "")}
		for _, p := range provisionsOf(state, 0) {
			own.Capabilities = append(own.Capabilities, entryOf(p, "", nil))
		}
		return value.Value(apijson.Marshal(own)), nil
	}, func(update processor.Update) error {
		return stream.Send(&registryv1.WatchContextResponse{Offset: update.Offset, State: string(update.State), Patch: string(update.Patch)})
	})
}
