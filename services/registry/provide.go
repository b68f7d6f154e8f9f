package registry

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/stored"
)

const (
	// The prefixes of provisions' ids. Disposing of a provision revokes only a live one.
	liveProvision   = "live_"
	storedProvision = "prv_"

	maxEntries   = 100_000
	maxProviders = 1000
)

func (s *Service) hasOwnerVerbs(path []string) bool {
	d := s.defaultsBy[path[0]]
	return d != nil && d.OwnerVerbs
}

// ProvideCapability implements [registryv1.RegistryServiceServer].
func (s *Service) ProvideCapability(ctx context.Context, request *registryv1.ProvideCapabilityRequest) (*registryv1.ProvideCapabilityResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	provided, err := s.newProvision(n, grant, request)
	if err != nil {
		return nil, err
	}
	done, err := s.withMembers(ctx, provided, &registryv1.Catalog{Members: request.GetMembers()})
	if err != nil {
		return nil, err
	}
	defer done()
	switch target := value.Value(request.GetCapability()); {
	case target.Kind() == value.KindLive:
		err = s.provideLive(ctx, n, provided, target)
	case provided.GetGroup() != "" || provided.GetResumes() != "":
		err = errs.BadRequest.Errorf("only a function or an object of a session can be in a group, or be resumed")
	case target.Kind() == value.KindHandle:
		err = s.provideAlias(ctx, n, provided, target)
	case stored.IsAddress(target):
		err = s.provideCode(ctx, n, provided, target)
	default:
		err = errs.BadRequest.Errorf("capability must be a function or an object of a script or a session, a handle, or an address")
	}
	return &registryv1.ProvideCapabilityResponse{ProvisionId: provided.GetProvisionId()}, err
}

// newProvision returns a provision that has all but its target.
func (s *Service) newProvision(n *node, grant *itxv1.Grant, request *registryv1.ProvideCapabilityRequest) (*registryv1.CapabilityProvided, error) {
	path, err := s.pathOf(request)
	if err != nil {
		return nil, err
	}
	if s.hasOwnerVerbs(path) {
		if err := auth.RequireOwner(grant, "shadowing "+path[0]); err != nil {
			return nil, err
		}
	}
	if meta := value.Value(request.GetMeta()); meta != "" && !meta.IsObject() {
		return nil, errs.BadRequest.Errorf("meta must be an object")
	}
	return &registryv1.CapabilityProvided{
		ProvisionId: ident.New(storedProvision), Path: path, Installer: auth.Installed(grant, n.scope.GetProject()),
		Instructions: request.GetInstructions(), Types: request.GetTypes(), Meta: request.GetMeta(), Group: request.GetGroup(), Resumes: request.GetResumes(),
	}, nil
}

func (s *Service) provideAlias(ctx context.Context, n *node, provided *registryv1.CapabilityProvided, target value.Value) error {
	handle, err := target.Handle()
	if err != nil {
		return err
	}
	alias, aliased, err := s.aliasOf(ctx, n, auth.From(ctx).GetGrant(), handle)
	if err != nil {
		return err
	}
	if aliased == n && hasPrefix(alias.GetPath(), provided.GetPath()) {
		return errs.BadRequest.Errorf("the alias %q would call itself; alias the handle under itx.parent, or give it another name", dotted(provided.GetPath()))
	}
	if aliased.mortal && !n.within(aliased.scope.GetContext()) {
		alias.Hold = streampath.Hold(aliased.scope.GetBase(), provided.GetProvisionId())
	}
	provided.Target = &registryv1.CapabilityProvided_Alias{Alias: alias}
	return s.provide(ctx, n, provided)
}

// provideLive tells the session first, so that no call finds the entry before the session knows of it.
func (s *Service) provideLive(ctx context.Context, n *node, provided *registryv1.CapabilityProvided, target value.Value) error {
	function, err := target.Live()
	if err != nil {
		return err
	}
	provided.ProvisionId = ident.New(liveProvision)
	provided.Target = &registryv1.CapabilityProvided_Live{Live: &registryv1.Live{Session: function.Session()}}
	provider := &registryv1.Provider{ProvisionId: provided.GetProvisionId(), Session: function.Session()}
	binding := &registryv1.BindLiveRequest{
		Session: provider.GetSession(), ProvisionId: provider.GetProvisionId(), LiveId: function.ID, Context: n.scope.GetContext(), Path: provided.GetPath(),
	}
	if err := s.live.Bind(ctx, binding); err != nil {
		return err
	}
	if err := s.provide(ctx, n, provided); err != nil {
		s.endBinding(provider, true)
		return err
	}
	// A session that ended meanwhile reported a provision that was not there yet.
	if alive, err := s.live.Alive(context.WithoutCancel(ctx), provider.GetSession()); err == nil && !alive {
		s.orphaned(binding)
	}
	return nil
}

func (s *Service) provide(ctx context.Context, n *node, provided *registryv1.CapabilityProvided) error {
	return s.change(ctx, n, provided.GetPath(), func(before *registryv1.Provision, entries int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		after := afterProviding(before, provided)
		switch {
		case before != nil && !auth.Overrules(provided.GetInstaller(), before.GetProvided().GetInstaller()):
			return nil, nil, errWider("replace", provided.GetPath())
		case provided.GetResumes() != "" && after.GetId() != before.GetId():
			return nil, nil, errs.Conflict.Errorf("%q was revoked or replaced while its provider was away", dotted(provided.GetPath()))
		case before == nil && entries >= maxEntries:
			return nil, nil, errs.LimitExceeded.Errorf("the context has %d entries, which is the limit; revoke some, or extend it", maxEntries)
		case len(after.GetProviders()) > maxProviders:
			return nil, nil, errs.LimitExceeded.Errorf("the group has %d providers, which is the limit", maxProviders)
		}
		return after, commitOf(ctx, capabilityProvided, provided), nil
	})
}

func errWider(verb string, path []string) error {
	return errs.Forbidden.Errorf("a wider grant provided %q, and this one cannot %s it; extend the context and shadow it there", dotted(path), verb)
}

// RevokeCapability implements [registryv1.RegistryServiceServer].
func (s *Service) RevokeCapability(ctx context.Context, request *registryv1.RevokeCapabilityRequest) (*registryv1.RevokeCapabilityResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	path, err := s.pathOf(request)
	if err != nil {
		return nil, err
	}
	missing := false
	err = s.change(ctx, n, path, func(before *registryv1.Provision, _ int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		after := afterEnding(before, request.GetProvisionId(), true)
		if missing = before == nil; after == before {
			return nil, nil, nil
		}
		if !auth.Overrules(grant, before.GetProvided().GetInstaller()) {
			return nil, nil, errWider("revoke", path)
		}
		if s.hasOwnerVerbs(path) {
			if err := auth.RequireOwner(grant, "revoking a shadow of "+path[0]); err != nil {
				return nil, nil, err
			}
		}
		return after, commitOf(ctx, capabilityRevoked, &registryv1.CapabilityRevoked{ProvisionId: request.GetProvisionId(), Path: path}), nil
	})
	if err == nil && missing && request.GetProvisionId() == "" {
		err = s.errNotOwn(&call{grant: grant, origin: n, path: path})
	}
	return &registryv1.RevokeCapabilityResponse{}, err
}

// errNotOwn says why there is nothing to revoke at a path.
func (s *Service) errNotOwn(c *call) error {
	for _, entry := range s.list(c, 0, nil).entries {
		switch {
		case !hasPrefix(c.path, entry.GetPath()):
		case entry.GetFrom() == "":
			return errs.NotFound.Errorf("no entry at exactly %q; revoke %q, or shadow that part of it", dotted(c.path), entry.GetName())
		default:
			return errs.BadRequest.Errorf("%q is inherited from %s, and cannot be revoked here; shadow it with provideCapability, or gate it", dotted(c.path), entry.GetFrom())
		}
	}
	return errs.NotFound.Errorf("this context has no entry at %q; describe() lists those that it has", dotted(c.path))
}

// change commits what decide makes of the entry at a path, with all that follows from the difference: holds
// are placed and removed, and providers that are left out are told.
func (s *Service) change(
	ctx context.Context, n *node, path []string,
	decide func(before *registryv1.Provision, entries int) (after *registryv1.Provision, _ *streamsv1.CommitRequest, _ error),
) error {
	var dropped []*registryv1.Provider
	var unloaded string
	err := n.decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		before := state.GetEntries()[keyOf(path)]
		after, commit, err := decide(before, len(state.GetEntries()))
		if err != nil || commit == nil {
			return nil, err
		}
		if hold := before.GetProvided().GetAlias().GetHold(); hold != "" {
			commit.DeleteRecords = []string{hold}
		}
		if hold := after.GetProvided().GetAlias().GetHold(); hold != "" {
			commit.Records = []*streamsv1.Record{{Key: hold}}
		}
		if before.GetProvided().GetAddress() != nil {
			unloaded = before.GetId()
		}
		s.catalogs.follow(n, state, before, after, commit)
		dropped = slices.DeleteFunc(slices.Clone(before.GetProviders()), func(p *registryv1.Provider) bool { return slices.Contains(after.GetProviders(), p) })
		return commit, nil
	})
	if err != nil {
		return err
	}
	if s.unbind(dropped...); unloaded != "" {
		s.stored.Retire(unloaded)
	}
	return nil
}
