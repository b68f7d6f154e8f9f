// Package entries changes a context's entries: it provides, mounts and revokes them, keeps their catalogs, and
// tracks the sessions that serve the live ones.
package entries

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
)

const (
	maxEntries   = 100_000 // of a context
	maxProviders = 1000    // of a group
)

var errAskNeedsMembers error = errs.BadRequest.Errorf(`ask: "writes" holds the members that are not read-only, and the entry lists none; gate it instead`)

// An Editor changes the entries of the contexts that one replica holds.
type Editor struct {
	Tree     *tree.Tree
	Rules    *dispatch.Rules
	Sessions *live.Table
	Code     *stored.Runtime
	Catalogs *Catalogs
}

// A draft is a provision that is yet to be committed.
type draft struct {
	*registryv1.CapabilityProvided
	home *tree.Node
	// records have its catalogs.
	records []*streamsv1.Record
	// ifMatch is as in [capability.Provision].
	ifMatch string
}

// checkReplaces returns an error unless the entry at the draft's path, which may be nil, is the one that it expects.
func (d *draft) checkReplaces(entry *registryv1.Provision) error {
	return validate.IfMatch(d.ifMatch, entry.GetProvided().GetProvisionId(), fmt.Sprintf("the entry %q", dispatch.Dotted(d.GetPath())))
}

// ProvideCapability implements [registryv1.RegistryServiceServer].
func (e *Editor) ProvideCapability(ctx context.Context, request *registryv1.ProvideCapabilityRequest) (*registryv1.ProvideCapabilityResponse, error) {
	d, err := e.draftListing(ctx, request)
	if err != nil {
		return nil, err
	}
	switch target := value.Value(request.GetCapability()); {
	case target.Kind() == value.KindLive:
		err = e.provideLive(ctx, d, target)
	case d.GetGroup() != "" || d.GetResumes() != "":
		err = errs.BadRequest.Errorf("only a function or an object of a session can be in a group, or be resumed")
	case target.Kind() == value.KindHandle:
		err = e.provideAlias(ctx, d, target)
	case stored.IsAddress(target):
		err = e.provideCode(ctx, d, target)
	default:
		err = errs.BadRequest.Errorf("capability must be a function or an object of a script or a session, a handle, or an address")
	}
	return &registryv1.ProvideCapabilityResponse{ProvisionId: d.GetProvisionId()}, err
}

// draftListing is newDraft with the members that the request lists.
func (e *Editor) draftListing(ctx context.Context, request *registryv1.ProvideCapabilityRequest) (*draft, error) {
	d, err := e.newDraft(ctx, request)
	if err == nil {
		err = e.Catalogs.attach(ctx, d, &registryv1.Catalog{Members: request.GetMembers()})
	}
	if err == nil && d.GetAsk() == capability.AskWrites && d.GetCatalog() == "" {
		err = errAskNeedsMembers
	}
	return d, err
}

// newDraft returns a provision that has all but its target.
func (e *Editor) newDraft(ctx context.Context, request *registryv1.ProvideCapabilityRequest) (*draft, error) {
	n, grant, err := e.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	path, err := dispatch.PathOf(request)
	if err != nil {
		return nil, err
	}
	if err := e.Rules.CheckOwnerVerbs(grant, "shadowing", path); err != nil {
		return nil, err
	}
	if meta := value.Value(request.GetMeta()); meta != "" && !meta.IsObject() {
		return nil, errs.BadRequest.Errorf("meta must be an object")
	}
	// own returns a field of the request, or else the member of meta with its name, if that is a string.
	own := func(given, name string) string { return cmp.Or(given, gjson.Get(request.GetMeta(), name).Str) }
	return &draft{home: n, CapabilityProvided: &registryv1.CapabilityProvided{
		ProvisionId: tree.NewProvisionID(), Path: path, Installer: auth.Installed(grant, n.Scope().GetProject()),
		Instructions: own(request.GetInstructions(), "instructions"), Types: own(request.GetTypes(), "types"), Meta: request.GetMeta(), Group: request.GetGroup(), Resumes: request.GetResumes(),
		Ask: request.GetAsk(),
	}}, nil
}

func (e *Editor) provideAlias(ctx context.Context, d *draft, target value.Value) error {
	handle, err := target.Handle()
	if err != nil {
		return err
	}
	grant := auth.From(ctx).GetGrant()
	_, project, err := e.Tree.Identify(ctx, grant, handle.Context)
	if err != nil {
		return err
	}
	if project != d.home.Scope().GetProject() {
		return errs.BadRequest.Errorf("the handle is of another project, and an alias runs as a member of its own; use remote.mount with a token of that project")
	}
	alias, leadsTo, err := e.Rules.NewAlias(ctx, d.home, d.GetPath(), grant, handle)
	if err != nil {
		return err
	}
	if aliased := tree.NodeOf(leadsTo); aliased.Expires() && !d.home.Within(aliased.ID()) {
		alias.Hold = streampath.Hold(aliased.Scope().GetBase(), d.GetProvisionId())
	}
	d.Target = &registryv1.CapabilityProvided_Alias{Alias: alias}
	return e.provide(ctx, d)
}

// provideLive tells the session first, so that no call finds the entry before the session knows of it.
func (e *Editor) provideLive(ctx context.Context, d *draft, target value.Value) error {
	function, err := target.Live()
	if err != nil {
		return err
	}
	provider := &registryv1.Provider{ProvisionId: d.GetProvisionId(), Session: function.Session()}
	provider.Sandboxed, err = e.Sessions.Bind(ctx, &registryv1.BindLiveRequest{
		Session: provider.GetSession(), ProvisionId: provider.GetProvisionId(), LiveId: function.ID, Context: d.home.ID(), Path: d.GetPath(),
	})
	if err != nil {
		return err
	}
	d.Target = &registryv1.CapabilityProvided_Live{Live: &registryv1.Live{Session: provider.GetSession(), Sandboxed: new(provider.GetSandboxed())}}
	if err := e.provide(ctx, d); err != nil {
		e.Sessions.Withdraw(provider)
		return err
	}
	// If the session ended meanwhile, it reported a provision that was not there yet.
	e.Sessions.ReportIfEnded(context.WithoutCancel(ctx), provider.GetSession(), disconnection(d.home, d.GetPath(), provider))
	return nil
}

func (e *Editor) provide(ctx context.Context, d *draft) error {
	if err := d.detach(); err != nil {
		return err
	}
	return e.change(ctx, d.home, d.GetPath(), d.records, func(before *registryv1.Provision, entries int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		if sameTarget(before.GetProvided(), d.CapabilityProvided) {
			d.Resumes = before.GetId() // What was obtained through the entry goes on.
		}
		after := tree.AfterProviding(before, d.CapabilityProvided)
		switch err := cmp.Or(dispatch.CheckOverrules(d.GetInstaller(), "replace", before), d.checkReplaces(before)); {
		case err != nil:
			return nil, nil, err
		case d.GetResumes() != "" && after.GetId() != before.GetId():
			return nil, nil, errs.Conflict.Errorf("%q was revoked or replaced while its provider was away", dispatch.Dotted(d.GetPath()))
		case before == nil && entries >= maxEntries:
			return nil, nil, errs.LimitExceeded.Errorf("the context has %d entries, which is the limit; revoke some, or extend it", maxEntries)
		case len(after.GetProviders()) > maxProviders:
			return nil, nil, errs.LimitExceeded.Errorf("the group has %d providers, which is the limit", maxProviders)
		}
		return after, tree.Commit(ctx, tree.CapabilityProvided, d.CapabilityProvided), nil
	})
}

// sameTarget reports whether two provisions are the same alias or the same mount, with the same access.
func sameTarget(a, b *registryv1.CapabilityProvided) bool {
	same := a.GetLoopback() != nil && proto.Equal(a.GetLoopback(), b.GetLoopback()) ||
		a.GetAlias() != nil && a.GetAlias().GetContext() == b.GetAlias().GetContext() && slices.Equal(a.GetAlias().GetPath(), b.GetAlias().GetPath())
	return same && auth.AtLeastAsWide(a.GetInstaller(), b.GetInstaller()) && auth.AtLeastAsWide(b.GetInstaller(), a.GetInstaller())
}

// RevokeCapability implements [registryv1.RegistryServiceServer].
func (e *Editor) RevokeCapability(ctx context.Context, request *registryv1.RevokeCapabilityRequest) (*registryv1.RevokeCapabilityResponse, error) {
	n, grant, err := e.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	path, err := dispatch.PathOf(request)
	if err != nil {
		return nil, err
	}
	missing := false
	err = e.change(ctx, n, path, nil, func(before *registryv1.Provision, _ int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		missing = before == nil
		after := tree.AfterEnding(before, request.GetProvisionId(), true)
		if after == before {
			return nil, nil, nil
		}
		revoked := &registryv1.CapabilityRevoked{ProvisionId: request.GetProvisionId(), Path: path}
		return after, tree.EssentialCommit(ctx, tree.CapabilityRevoked, revoked),
			cmp.Or(dispatch.CheckOverrules(grant, "revoke", before), e.Rules.CheckOwnerVerbs(grant, "revoking a shadow of", path))
	})
	if err == nil && missing && request.GetProvisionId() == "" {
		err = e.Rules.NothingToRevoke(&dispatch.Call{Grant: grant, Origin: n, Path: path})
	}
	return &registryv1.RevokeCapabilityResponse{}, err
}

// change commits what decide makes of the entry at a path, and all that follows from the difference: holds and
// catalogs are written and removed, dropped providers are told, and replaced code is unloaded. records have the
// new entry's catalogs. decide gets the number of the context's entries, and may return no commit.
func (e *Editor) change(
	ctx context.Context, n *tree.Node, path []string, records []*streamsv1.Record,
	decide func(before *registryv1.Provision, entries int) (after *registryv1.Provision, _ *streamsv1.CommitRequest, _ error),
) error {
	var before, after *registryv1.Provision
	var commit *streamsv1.CommitRequest
	err := n.Decide(ctx, func(state *registryv1.ContextState) (_ *streamsv1.CommitRequest, err error) {
		before = state.GetEntries()[dispatch.Key(path)]
		if after, commit, err = decide(before, len(state.GetEntries())); err != nil || commit == nil {
			return nil, err
		}
		if hold := before.GetProvided().GetAlias().GetHold(); hold != "" {
			commit.DeleteRecords = []string{hold}
		}
		if hold := after.GetProvided().GetAlias().GetHold(); hold != "" {
			commit.Records = []*streamsv1.Record{{Key: hold}}
		}
		commit.Records = append(commit.Records, records...)
		dropCatalogs(commit, n, state, before, after)
		return commit, nil
	})
	if err != nil || commit == nil {
		return err
	}
	e.Sessions.Unbind(slices.DeleteFunc(slices.Clone(before.GetProviders()), func(p *registryv1.Provider) bool { return slices.Contains(after.GetProviders(), p) }))
	if before.GetProvided().GetAddress() != nil {
		e.Code.Retire(before.GetId())
	}
	return nil
}
