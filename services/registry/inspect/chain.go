package inspect

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// enterChain returns a call with no path from a context whose whole chain the caller may see. With confined, the
// call has the grant of code that is confined to that context.
func (in *Inspector) enterChain(ctx context.Context, ref string, confined bool) (*dispatch.Call, *shard.Tenure, error) {
	n, grant, err := in.Tree.Enter(ctx, ref)
	switch {
	case err != nil:
		return nil, nil, err
	case auth.IsConfined(grant):
		return nil, nil, errs.Forbidden.Errorf("a confined grant cannot see the contexts above its own; describe() lists what it has")
	case confined && n.Parent() == nil:
		return nil, nil, errs.BadRequest.Errorf("no code is confined to a project; name one of its contexts")
	case confined:
		grant = auth.ConfinedTo(n.Scope())
	}
	return &dispatch.Call{Grant: grant, Origin: n}, n.Tenure(), nil
}

// Explain implements [registryv1.RegistryServiceServer]. It takes the steps of a call that need no arguments and have no effects.
func (in *Inspector) Explain(ctx context.Context, request *registryv1.ExplainRequest) (*registryv1.ExplainResponse, error) {
	c, tenure, err := in.enterChain(ctx, request.GetRef(), request.GetConfined())
	if err != nil {
		return nil, err
	}
	c.Path = request.GetPath()
	if err := c.Climb(); err != nil {
		return nil, err
	}
	if len(c.Path) == 0 || dispatch.IsKernel(c.Path[0]) {
		return &registryv1.ExplainResponse{Outcome: "kernel"}, tenure.Check()
	}
	route, err := dispatch.Previewer{Rules: in.Rules}.Preview(ctx, c)
	switch {
	case errs.Is(err, errs.NotFound):
		return &registryv1.ExplainResponse{Outcome: "missing", Message: errs.From(err).Message}, tenure.Check()
	case errs.IsTransient(err):
		return nil, err
	case err != nil:
		return &registryv1.ExplainResponse{Outcome: "denied", Message: errs.From(err).Message}, tenure.Check()
	}
	reply := &registryv1.ExplainResponse{
		Outcome: "answered", Answerer: answererOf(route.Match), Rest: c.Path[route.Length:], Asks: route.Asks,
		Unchecked: route.Unchecked, Members: route.Members[:min(len(route.Members), maxOffered)], Fields: fieldsOf(route.Arguments),
	}
	for _, gate := range route.Gates {
		reply.Gates = append(reply.Gates, gate.GetGuard())
	}
	return reply, tenure.Check()
}

// GetChain implements [registryv1.RegistryServiceServer].
func (in *Inspector) GetChain(ctx context.Context, request *registryv1.GetChainRequest) (*registryv1.GetChainResponse, error) {
	c, tenure, err := in.enterChain(ctx, request.GetRef(), request.GetConfined())
	if err != nil {
		return nil, err
	}
	ended := map[string]bool{}
	linkEntry := func(m dispatch.Match) *registryv1.LinkEntry {
		shadow, hidden := dispatch.Previewer{Rules: in.Rules}.Obstacles(c, m)
		listed := &registryv1.LinkEntry{Entry: entryOf(m, c.From(m.Home), ended), Hidden: hidden, ProvisionId: m.Entry.GetProvided().GetProvisionId()}
		listed.Entry.Types = "" // They may be large, and Describe has them.
		if shadow.Found() {
			listed.ShadowedBy = answererOf(shadow)
		}
		return listed
	}

	reply := new(registryv1.GetChainResponse)
	for at := c.Origin; at != nil; at = at.Parent() {
		if err := in.Providers.Check(ctx, tree.NodeOf(at), ended, at.Entries()...); err != nil {
			return nil, err
		}
		link := &registryv1.Link{
			Context: at.Scope().GetContext(), Name: at.Created().GetName(), RemoteParent: at.Created().GetRemoteParent() != nil, Guards: tree.ShownGuards(at.Guards(), c.From(at)),
		}
		for _, entry := range at.Entries() {
			link.Entries = append(link.Entries, linkEntry(dispatch.Match{Home: at, Entry: entry}))
		}
		reply.Chain = append(reply.Chain, link)
	}
	defaults := &registryv1.Link{Context: dispatch.FromDefaults}
	for i := range in.Rules.Set.Defaults {
		defaults.Entries = append(defaults.Entries, linkEntry(dispatch.Match{Default: &in.Rules.Set.Defaults[i]}))
	}
	reply.Chain = append(reply.Chain, defaults)
	return reply, tenure.Check()
}
