// Package inspect shows what a context has: its entries and guards, its whole chain, and what would answer a path.
package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/tree"
)

// searchWait is how long a search waits for an outer parent.
const searchWait = 3 * time.Second

// An Inspector describes the contexts that one replica holds.
type Inspector struct {
	Tree      *tree.Tree
	Rules     *dispatch.Rules
	Providers *entries.Providers
	// CallOuterParent calls the worker or the server that answers a context's misses.
	CallOuterParent func(ctx context.Context, child dispatch.Context, call capability.Call) (value.Value, error)
}

// Describe implements [registryv1.RegistryServiceServer].
func (in *Inspector) Describe(ctx context.Context, request *registryv1.DescribeRequest) (*registryv1.DescribeResponse, error) {
	grant := auth.From(ctx).GetGrant()
	n, err := in.Tree.Resolve(ctx, grant, request.GetRef())
	if err != nil {
		return nil, err
	}
	if ctx, err = dispatch.Nest(ctx, n.Scope(), []string{"describe"}); err != nil {
		return nil, err
	}
	return in.DescribeOrigin(ctx, &dispatch.Call{Grant: grant, Origin: n})
}

// DescribeOrigin returns what a call's origin offers its caller.
func (in *Inspector) DescribeOrigin(ctx context.Context, c *dispatch.Call) (*registryv1.DescribeResponse, error) {
	scope, created := c.Origin.Scope(), c.Origin.Created()
	description := &registryv1.DescribeResponse{
		Context: scope.GetContext(), Project: scope.GetProject(), Base: scope.GetBase(), Name: created.GetName(), Parent: created.GetParent(),
	}
	ended := map[string]bool{}
	for at := c.Origin; at != nil; at = at.Parent() {
		if err := in.Providers.CheckAll(ctx, tree.NodeOf(at), ended); err != nil {
			return nil, err
		}
		if c.Grant.GetKind() != auth.Approver {
			description.Guards = append(description.Guards, guardsOf(at.Guards(), c.From(at))...)
		}
	}
	listing := in.Rules.List(c)
	listed, err := in.withMembers(ctx, c, listing, ended)
	if err != nil {
		return nil, err
	}
	for _, l := range listed {
		if l.Entry.GetTypes() == "" && len(l.Members) > 0 {
			l.Entry.Types = catalog.Declarations(l.Entry.GetPath(), l.Members)
		}
		description.Capabilities = append(description.Capabilities, l.Entry)
	}
	outer, err := in.outerEntries(ctx, c, listing)
	if err != nil {
		return nil, errs.From(err).Prefixf("describing the parent")
	}
	description.Capabilities = append(description.Capabilities, outer...)
	return description, tree.NodeOf(c.Origin).Tenure().Check()
}

// Visible returns what the caller can see from the context that a call was made on, nearest first. An outer
// parent that does not answer is left out, so that one dead server hides nothing else.
func (in *Inspector) Visible(ctx context.Context, from capability.Call) (_ []capability.Listed, err error) {
	c := &dispatch.Call{Grant: auth.From(ctx).GetGrant(), Path: from.Self.Path}
	if c.Origin, err = in.Tree.Context(ctx, c.Grant, from.Self.Context); err != nil {
		return nil, err
	}
	if err := c.Climb(); err != nil {
		return nil, err
	}
	listing := in.Rules.List(c)
	listed, err := in.withMembers(ctx, c, listing, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, searchWait)
	defer cancel()
	outer, _ := in.outerEntries(ctx, c, listing)
	for _, entry := range outer {
		listed = append(listed, capability.Listed{Entry: entry})
	}
	return listed, tree.NodeOf(c.Origin).Tenure().Check()
}

// withMembers describes the entries of a listing, each with the members that the caller can see.
func (in *Inspector) withMembers(ctx context.Context, c *dispatch.Call, listing *dispatch.Listing, ended map[string]bool) ([]capability.Listed, error) {
	listed := make([]capability.Listed, len(listing.Matches))
	for i, m := range listing.Matches {
		entry := entryOf(m, c.From(m.Home), ended)
		listing.Redact(m, entry)
		members, lists, err := in.Rules.Members(ctx, c, m)
		// An entry that was revoked meanwhile has lost its catalog, and is shown without members.
		if err != nil && tree.NodeOf(m.Home).Entry(m.Path()) == m.Entry {
			return nil, err
		}
		if lists {
			entry.Members = int32(len(members)) //nolint:gosec // A catalog is bounded.
		}
		listed[i] = capability.Listed{Entry: entry, Members: members, Default: m.Default != nil}
	}
	return listed, nil
}

// outerEntries returns what a listing shows of its outer parent, if it has one.
func (in *Inspector) outerEntries(ctx context.Context, c *dispatch.Call, listing *dispatch.Listing) ([]*registryv1.Entry, error) {
	if listing.Outer == nil {
		return nil, nil
	}
	result, err := in.CallOuterParent(ctx, listing.Outer, capability.Call{Self: c.Handle(0), Path: []string{"describe"}})
	if err != nil {
		return nil, err
	}
	outer := new(registryv1.DescribeResponse)
	if err := (apijson.Codec{Values: true, SkipUnknown: true}).Unmarshal([]byte(result), outer); err != nil {
		return nil, err
	}
	shown := in.Rules.FilterOuter(listing, outer.GetCapabilities())
	for _, entry := range shown {
		entry.From = cmp.Or(entry.GetFrom(), outer.GetContext(), dispatch.Parent)
	}
	return shown, nil
}

// WatchContext implements [registryv1.RegistryServiceServer].
func (in *Inspector) WatchContext(request *registryv1.WatchContextRequest, stream grpc.ServerStreamingServer[registryv1.WatchContextResponse]) error {
	ctx := stream.Context()
	n, _, err := in.Tree.Enter(ctx, request.GetRef(), "contexts", "liveState")
	if err != nil {
		return err
	}
	if err := cmp.Or(n.Fold.WaitUntilProcessed(ctx, request.GetOffset()), in.Providers.CheckAll(ctx, n, map[string]bool{})); err != nil {
		return err
	}
	return n.Fold.Watch(ctx, func(state *registryv1.ContextState) (value.Value, error) {
		if state.GetDeleted() {
			return "", tree.NotFound(request.GetRef())
		}
		own := &registryv1.DescribeResponse{Context: n.ID(), Base: n.Scope().GetBase(), Guards: guardsOf(state.GetGuards(), "")}
		for _, entry := range dispatch.SortByPath(slices.Collect(maps.Values(state.GetEntries()))) {
			own.Capabilities = append(own.Capabilities, entryOf(dispatch.Match{Entry: entry}, "", nil))
		}
		return value.Value(apijson.Marshal(own)), nil
	}, func(update processor.Update) error {
		return stream.Send(&registryv1.WatchContextResponse{Offset: update.Offset, State: string(update.State), Patch: string(update.Patch)})
	})
}
