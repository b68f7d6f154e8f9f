package registry

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// enterChain returns a context whose whole chain the caller may see, and the grant to look paths up under.
func (s *Service) enterChain(ctx context.Context, ref string, confined bool) (*node, *itxv1.Grant, error) {
	n, grant, err := s.enter(ctx, ref)
	switch {
	case err != nil:
	case auth.IsConfined(grant):
		err = errs.Forbidden.Errorf("a confined grant cannot see the contexts above its own; describe() lists what it has")
	case confined && n.parent == nil:
		err = errs.BadRequest.Errorf("no code is confined to a project; name one of its contexts")
	case confined:
		grant = auth.ConfinedTo(n.scope)
	}
	return n, grant, err
}

func (m match) answerer() *registryv1.Answerer {
	if m.builtIn != nil {
		return &registryv1.Answerer{Context: fromDefaults, Name: m.builtIn.Name}
	}
	return &registryv1.Answerer{Context: m.home.scope.GetContext(), Name: entryOf(m.entry, "", nil).GetName()}
}

// Explain implements [registryv1.RegistryServiceServer].
func (s *Service) Explain(ctx context.Context, request *registryv1.ExplainRequest) (*registryv1.ExplainResponse, error) {
	n, grant, err := s.enterChain(ctx, request.GetRef(), request.GetConfined())
	if err != nil {
		return nil, err
	}
	c := &call{grant: grant, origin: n, path: request.GetPath()}
	if err := checkPath(c.path); err != nil {
		return nil, err
	}
	if err := c.climb(); err != nil {
		return nil, err
	}
	return s.explain(ctx, c), n.fold.Tenure().Check()
}

// explain takes the steps of answer that need no arguments and have no effects.
func (s *Service) explain(ctx context.Context, c *call) *registryv1.ExplainResponse {
	if len(c.path) == 0 || s.isKernel(c.path[0]) {
		return &registryv1.ExplainResponse{Outcome: "kernel"}
	}
	m, found, passed, err := s.reach(ctx, c)
	if err != nil {
		return &registryv1.ExplainResponse{Outcome: "denied", Message: errs.From(err).Message}
	}
	if !found {
		return &registryv1.ExplainResponse{Outcome: "missing", Message: errs.From(s.miss(c, passed)).Message}
	}
	return &registryv1.ExplainResponse{Outcome: "answered", Answerer: m.answerer(), Rest: c.path[m.length:], Gates: passed.gates}
}

// GetChain implements [registryv1.RegistryServiceServer].
func (s *Service) GetChain(ctx context.Context, request *registryv1.GetChainRequest) (*registryv1.GetChainResponse, error) {
	origin, grant, err := s.enterChain(ctx, request.GetRef(), request.GetConfined())
	if err != nil {
		return nil, err
	}
	reachable := map[[2]string]bool{}
	for _, entry := range s.list(&call{grant: grant, origin: origin}, 0, nil).entries {
		reachable[[2]string{entry.GetFrom(), keyOf(entry.GetPath())}] = true
	}
	add := func(link *registryv1.Link, entry *registryv1.Entry, id string) {
		c := &call{grant: grant, origin: origin, path: entry.GetPath()}
		passed, _ := s.pass(origin, grant, c.path, nil) // A gate that denies an entry does not shadow it.
		listed := &registryv1.LinkEntry{Entry: entry}
		entry.Types = "" // They may be large, and Describe has them.
		if m, found := s.lookup(c, passed.ceiling); !found {
			// A narrowed context may still inherit a path under the entry's.
			listed.Hidden = !reachable[[2]string{entry.GetFrom(), keyOf(c.path)}]
		} else if m.id() != id {
			listed.ShadowedBy = m.answerer()
		}
		link.Entries = append(link.Entries, listed)
	}

	reply, gone := new(registryv1.GetChainResponse), map[string]bool{}
	for n := origin; n != nil; n = n.parent {
		if err := s.checkProviders(ctx, n, gone); err != nil {
			return nil, err
		}
		from := (&call{origin: origin}).from(n)
		link := &registryv1.Link{
			Context: n.scope.GetContext(), Name: n.created.GetName(), RemoteParent: n.created.GetRemoteParent() != nil, Guards: guardsOf(n.guards(), from),
		}
		for _, provision := range n.provisions(0) {
			add(link, entryOf(provision, from, gone), provision.GetId())
		}
		reply.Chain = append(reply.Chain, link)
	}
	defaults := &registryv1.Link{Context: fromDefaults}
	for i, d := range s.defaults {
		add(defaults, entryOfDefault(d), match{builtIn: &s.defaults[i]}.id())
	}
	reply.Chain = append(reply.Chain, defaults)
	return reply, origin.fold.Tenure().Check()
}
