package identity

import (
	"cmp"
	"context"
	"slices"
	"sync"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// eachEntry calls visit, perhaps from several goroutines, with each entry at or below a context that has a record of
// where it came from.
func (k *Keyrings) eachEntry(ctx context.Context, within string, visit func(context.Context, *tree.Node, *registryv1.CapabilityProvided) error) error {
	top, err := k.tree.Find(ctx, within)
	if err != nil || top == nil {
		return err
	}
	return k.tree.Walk(ctx, top, func(ctx context.Context, n *tree.Node) error {
		for _, entry := range n.Entries() {
			if provided := entry.GetProvided(); auth.Revocable(provided.GetInstaller()) {
				if err := visit(ctx, n, provided); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// tidy removes what a revocation has stopped. others are the other tokens whose installations it ended.
func (k revocations) tidy(ctx context.Context, project string, r *registryv1.Revocation, others []string) error {
	if r.GetWithin() == "" {
		return nil
	}
	if err := k.tidyStreams(ctx, project, r, others); err != nil {
		return err
	}
	owner := &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, Owner: true}
	return k.eachEntry(ctx, r.GetWithin(), func(ctx context.Context, n *tree.Node, provided *registryv1.CapabilityProvided) error {
		err := k.CheckToken(ctx, provided.GetInstaller(), project)
		if errs.ReasonOf(err) != errs.Revoked {
			return err
		}
		ctx = auth.With(ctx, &itxv1.Envelope{Grant: owner, Origin: n.Scope()})
		_, err = registryv1.NewRegistryServiceClient(k.conn).RevokeCapability(ctx, &registryv1.RevokeCapabilityRequest{
			Ref: n.ID(), Path: provided.GetPath(), ProvisionId: provided.GetProvisionId(),
		})
		if errs.Is(err, errs.NotFound) {
			return nil // Its context was deleted meanwhile.
		}
		return err
	})
}

// tidyStreams removes subscriptions and schedules. Any that it leaves have stopped, and go when they are next used.
func (k revocations) tidyStreams(ctx context.Context, project string, r *registryv1.Revocation, ids []string) error {
	if r.GetInstalled() || r.GetWithin() != project {
		ids = append(ids, r.GetId())
	}
	for _, id := range ids {
		if _, err := k.tree.Journal.Installed(ctx, &streamsv1.InstalledRequest{Namespace: project, TokenId: id, Remove: true}); err != nil {
			return err
		}
	}
	return nil
}

// GetToken implements [registryv1.IdentityServiceServer].
func (k revocations) GetToken(ctx context.Context, request *registryv1.GetTokenRequest) (*registryv1.GetTokenResponse, error) {
	_, ring, err := k.enter(ctx, request.GetRef(), "reading a token", "tokens", "get")
	if err != nil {
		return nil, err
	}
	created, err := ring.findAny(ctx, request.GetId())
	if err != nil || created == nil || !isToken(created) && created.GetPerson() == nil {
		return nil, cmp.Or(err, errNoToken)
	}
	reply := &registryv1.GetTokenResponse{Made: new(registryv1.Made)}
	if isToken(created) {
		reply.Token = created.GetToken()
	}
	for _, project := range created.GetToken().GetProjects() {
		within := reach(ring, created)
		if within == ring.project {
			within = project
		}
		derived, err := k.holders.ListDerived(ctx, &registryv1.ListDerivedRequest{Project: project, Id: request.GetId(), Within: within})
		if err != nil {
			return nil, err
		}
		sum(reply.Made, derived.GetMade())
		reply.Installed = append(reply.Installed, derived.GetInstalled()...)
	}
	slices.SortFunc(reply.Installed, func(a, b *registryv1.Installation) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetContext()+a.GetStream(), b.GetContext()+b.GetStream()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return reply, nil
}

// ListDerived implements [registryv1.KeyringServiceServer].
func (k revocations) ListDerived(ctx context.Context, request *registryv1.ListDerivedRequest) (*registryv1.ListDerivedResponse, error) {
	id, reply := request.GetId(), &registryv1.ListDerivedResponse{Made: new(registryv1.Made)}
	ring, err := k.ofExisting(ctx, request.GetProject())
	if ring == nil || err != nil {
		return reply, err
	}
	old, err := ring.allExpired(ctx)
	if err != nil {
		return nil, err
	}
	ring.View(func(state *registryv1.TokensState) {
		for _, f := range fates(&registryv1.Revocation{Id: id}, state.GetTokens(), old) {
			count(reply.Made, f.TokenCreated)
		}
	})
	for _, added := range ring.filter(func(created *registryv1.TokenCreated) bool { return created.GetAddedBy() == id }) {
		reply.Installed = append(reply.Installed, &registryv1.Installation{Kind: "person", Name: nameOf(added.GetPerson())})
	}
	if request.GetWithin() == "" {
		return reply, nil
	}
	inStreams, err := k.tree.Journal.Installed(ctx, &streamsv1.InstalledRequest{Namespace: ring.project, TokenId: id})
	if err != nil {
		return nil, err
	}
	for _, found := range inStreams.GetInstalled() {
		reply.Installed = append(reply.Installed, &registryv1.Installation{Kind: found.GetKind(), Name: found.GetKey(), Stream: found.GetPath()})
	}
	var mu sync.Mutex
	err = k.eachEntry(ctx, request.GetWithin(), func(_ context.Context, n *tree.Node, provided *registryv1.CapabilityProvided) error {
		if auth.CameThrough(provided.GetInstaller(), id) {
			mu.Lock()
			defer mu.Unlock()
			reply.Installed = append(reply.Installed, &registryv1.Installation{Kind: "capability", Name: dispatch.Dotted(provided.GetPath()), Context: n.ID()})
		}
		return nil
	})
	return reply, err
}
