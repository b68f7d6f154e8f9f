// Package inspect shows what a context has: its entries and guards, its whole chain, and what would answer a path.
package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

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
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// outerWait is how long a description or a search waits for an outer parent.
	outerWait = 3 * time.Second
	// A page of a description ends once it has pageBytes, or pageEntries.
	pageBytes   = 4 << 20
	pageEntries = 50_000
	// searchBytes is how much of their long texts a search reads. Of further entries it sees only the start.
	searchBytes = 8 << 20
	// outerDepth is the depth of the place of an outer parent's entry.
	outerDepth = -1
)

// An Inspector describes the contexts that one replica holds.
type Inspector struct {
	Tree      *tree.Tree
	Rules     *dispatch.Rules
	Providers *entries.Providers
	Catalogs  *entries.Catalogs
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
	return in.DescribeOrigin(ctx, &dispatch.Call{Grant: grant, Origin: n}, request)
}

// DescribeOrigin returns a page of what a call's origin offers its caller. It does not read the request's ref.
func (in *Inspector) DescribeOrigin(ctx context.Context, c *dispatch.Call, request *registryv1.DescribeRequest) (*registryv1.DescribeResponse, error) {
	scope, created := c.Origin.Scope(), c.Origin.Created()
	p := &page{
		DescribeResponse: &registryv1.DescribeResponse{
			Context: scope.GetContext(), Project: scope.GetProject(), Base: scope.GetBase(), Name: created.GetName(), Parent: created.GetParent(),
		},
		limit: min(cmp.Or(int(request.GetLimit()), pageEntries), pageEntries),
	}
	after, err := parseCursor(request.GetAfter())
	if err != nil {
		return nil, err
	}
	for at := c.Origin; at != nil && after.Path == nil && c.Grant.GetKind() != auth.Approver; at = at.Parent() {
		p.Guards = append(p.Guards, tree.ShownGuards(at.Guards(), c.From(at))...)
	}
	listing, ended := in.Rules.ListPage(c, dispatch.Page{After: after, Limit: p.limit + 1, Mounts: request.GetMounts()}), map[string]bool{}
	for _, m := range listing.Matches {
		if p.full() {
			break
		}
		if m.Entry != nil {
			if err := in.Providers.Check(ctx, tree.NodeOf(m.Home), ended, m.Entry); err != nil {
				return nil, err
			}
		}
		l, err := in.listed(ctx, c, listing, m, ended, true)
		if err != nil {
			return nil, err
		}
		if l.Entry.GetTypes() == "" && len(l.Members) > 0 {
			l.Entry.Types = catalog.Declarations(l.Entry.GetPath(), l.Members)
		}
		p.add(l.Entry, m.Place())
	}
	if p.GetNext() == "" {
		in.addOuter(ctx, c, listing, p, after, request.GetMounts())
	}
	return p.DescribeResponse, tree.NodeOf(c.Origin).Tenure().Check()
}

// addOuter adds to a page the entries of an outer parent, or a warning if that does not answer.
func (in *Inspector) addOuter(ctx context.Context, c *dispatch.Call, listing *dispatch.Listing, p *page, after dispatch.Place, mounts bool) {
	outer, warnings := in.outerEntries(ctx, c, listing)
	p.Warnings = warnings
	if after.Path != nil && after.Depth == outerDepth {
		outer = outer[1+slices.IndexFunc(outer, func(e *registryv1.Entry) bool { return slices.Equal(e.GetPath(), after.Path) }):]
	}
	for _, entry := range outer {
		if (!mounts || entry.GetMembers() > 0) && !p.full() {
			p.add(entry, dispatch.Place{Depth: outerDepth, Path: entry.GetPath()})
		}
	}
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
	listing, room := in.Rules.List(c), searchBytes
	listed := make([]capability.Listed, len(listing.Matches))
	for i, m := range listing.Matches {
		if listed[i], err = in.listed(ctx, c, listing, m, nil, room > 0); err != nil {
			return nil, err
		}
		if m.Entry.GetProvided().GetDetails() != "" {
			room -= proto.Size(listed[i].Entry)
		}
	}
	outer, _ := in.outerEntries(ctx, c, listing)
	for _, entry := range outer {
		listed = append(listed, capability.Listed{Entry: entry})
	}
	return listed, tree.NodeOf(c.Origin).Tenure().Check()
}

// listed describes one match of a listing, with the members that the caller can see. Unless whole is set, a long text has only its start.
func (in *Inspector) listed(ctx context.Context, c *dispatch.Call, listing *dispatch.Listing, m dispatch.Match, ended map[string]bool, whole bool) (capability.Listed, error) {
	entry := entryOf(m, c.From(m.Home), ended)
	members, lists, err := in.Rules.Members(ctx, c, m)
	if whole && err == nil && m.Entry.GetProvided().GetDetails() != "" {
		var details *registryv1.Catalog
		if details, err = in.Catalogs.Details(ctx, m.Home, m.Entry); err == nil {
			entry.Instructions, entry.Types, entry.Meta = details.GetInstructions(), details.GetTypes(), details.GetMeta()
		}
	}
	// An entry that was revoked meanwhile has lost its catalogs, and is shown without them.
	if err != nil && tree.NodeOf(m.Home).Entry(m.Path()) == m.Entry {
		return capability.Listed{}, err
	}
	listing.Redact(m, entry)
	if lists {
		entry.Members = int32(len(members)) //nolint:gosec // A catalog is bounded.
	}
	return capability.Listed{Entry: entry, Members: members, Default: m.Default != nil}, nil
}

// outerEntries returns what a listing shows of its outer parent, if it has one, and what it could not learn.
func (in *Inspector) outerEntries(ctx context.Context, c *dispatch.Call, listing *dispatch.Listing) (shown []*registryv1.Entry, warnings []string) {
	if listing.Outer == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, outerWait)
	defer cancel()
	outer := new(registryv1.DescribeResponse)
	result, err := in.CallOuterParent(ctx, listing.Outer, capability.Call{Self: c.Handle(0), Path: []string{"describe"}})
	if err == nil {
		err = apijson.Codec{Values: true, SkipUnknown: true}.Unmarshal([]byte(result), outer)
	}
	if err != nil {
		return nil, []string{"the parent's capabilities are left out, since it could not be described: " + errs.From(err).Message}
	}
	shown = in.Rules.FilterOuter(listing, outer.GetCapabilities())
	for _, entry := range shown {
		entry.From = cmp.Or(entry.GetFrom(), outer.GetContext(), dispatch.Parent)
	}
	if warnings = outer.GetWarnings(); outer.GetNext() != "" {
		warnings = append(warnings, "the parent has more capabilities than are listed here")
	}
	return shown, warnings
}

// WatchContext implements [registryv1.RegistryServiceServer].
func (in *Inspector) WatchContext(request *registryv1.WatchContextRequest, stream grpc.ServerStreamingServer[registryv1.WatchContextResponse]) error {
	ctx := stream.Context()
	n, _, err := in.Tree.Enter(ctx, request.GetRef(), "contexts", "liveState")
	if err != nil {
		return err
	}
	if err := cmp.Or(n.Fold.WaitUntilProcessed(ctx, request.GetOffset()), in.Providers.Check(ctx, n, map[string]bool{}, n.Entries()...)); err != nil {
		return err
	}
	return n.Fold.Watch(ctx, func(state *registryv1.ContextState) (value.Value, error) {
		if state.GetDeleted() {
			return "", tree.NotFound(request.GetRef())
		}
		own := &registryv1.DescribeResponse{Context: n.ID(), Base: n.Scope().GetBase(), Guards: tree.ShownGuards(state.GetGuards(), "")}
		for _, entry := range dispatch.SortByPath(slices.Collect(maps.Values(state.GetEntries()))) {
			own.Capabilities = append(own.Capabilities, entryOf(dispatch.Match{Entry: entry}, "", nil))
		}
		return value.Value(apijson.Marshal(own)), nil
	}, func(update processor.Update) error {
		return stream.Send(&registryv1.WatchContextResponse{Offset: update.Offset, State: string(update.State), Patch: string(update.Patch)})
	})
}
