package identity

import (
	"context"
	"errors"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
)

// knownStandings is how many tokens' standings are remembered.
const knownStandings = 50_000

// A standing says how far a token has been taken back. Expiry does not change it.
type standing uint8

const (
	stands standing = iota
	revoked
	// uninstalled is revoked, with all that the token installed.
	uninstalled
)

// tokenIn names a token as one project sees it. The token is that project's, or one of "global".
type tokenIn struct{ project, id string }

// revokedKey and uninstalledKey are the idempotency keys of the events that take a token back. Any replica can find them.
func revokedKey(id string) string     { return "itx:revoked:" + id }
func uninstalledKey(id string) string { return "itx:uninstalled:" + id }

var errTokenRevoked error = errs.Forbidden.Errorf("the token that this was done with has been revoked").Because(errs.Revoked)

// CheckToken returns FORBIDDEN, with the reason [errs.Revoked], unless a grant's token and all its bases stand. It
// works on any replica. The project's holder sees a revocation at once, and the others within a second.
func (k *Keyrings) CheckToken(ctx context.Context, grant *itxv1.Grant, project string) error {
	if err := k.checkStanding(ctx, tokenIn{project, grant.GetTokenId()}, revoked); err != nil {
		return err
	}
	for _, basis := range grant.GetBases() {
		var err error
		switch token := (tokenIn{project, basis.GetTokenId()}); {
		case token.id == "":
			err = k.checkEntry(ctx, basis)
		case basis.GetOutlives():
			err = k.checkStanding(ctx, token, uninstalled)
		default:
			err = k.checkStanding(ctx, token, revoked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStanding fails if a token has been taken back as far as fatal.
func (k *Keyrings) checkStanding(ctx context.Context, token tokenIn, fatal standing) error {
	if token.id == "" {
		return nil
	}
	now, err := k.standings.Get(token, func() (standing, error) { return k.readStanding(ctx, token) })
	if err == nil && now >= fatal {
		return errTokenRevoked
	}
	return err
}

func (k *Keyrings) readStanding(ctx context.Context, token tokenIn) (standing, error) {
	now, err := k.standingIn(ctx, token.project, token.id)
	if err != nil || now != stands || token.project == ident.Global {
		return now, err
	}
	return k.standingIn(ctx, ident.Global, token.id)
}

// standingIn returns what the journal of one keyring says of a token.
func (k *Keyrings) standingIn(ctx context.Context, project, id string) (standing, error) {
	found, err := k.tree.Journal.FindEvents(ctx, &streamsv1.FindEventsRequest{
		Namespace: project, Path: tokensPath, IdempotencyKeys: []string{revokedKey(id), uninstalledKey(id)},
	})
	switch events := found.GetEvents(); {
	case slices.ContainsFunc(events, func(e *streamsv1.Event) bool { return e.GetIdempotencyKey() == uninstalledKey(id) }):
		return uninstalled, nil
	case len(events) > 0:
		return revoked, nil
	}
	return stands, err
}

// checkEntry fails if an alias or a mount is gone. A basis with no path stands for its context's outer parent.
func (k *Keyrings) checkEntry(ctx context.Context, basis *itxv1.Basis) error {
	n, err := k.tree.Find(ctx, basis.GetContext())
	if errors.Is(err, shard.ErrMoved) {
		project := ident.Parse(basis.GetContext()).Project()
		grant := auth.Installed(&itxv1.Grant{Bases: []*itxv1.Basis{basis}}, project)
		_, err = registryv1.NewAuthorityServiceClient(k.conn).Admit(ctx, &registryv1.AdmitRequest{Grant: grant, Ref: project, CheckToken: true})
		return err
	}
	if err != nil {
		return err
	}
	if n == nil || !dispatch.Stands(n, basis) {
		return errs.Forbidden.Errorf("this was obtained through %q, which has been revoked or replaced", dispatch.Dotted(basis.GetPath())).Because(errs.Revoked)
	}
	return nil
}
