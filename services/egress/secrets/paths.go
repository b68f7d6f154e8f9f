package secrets

import (
	"cmp"
	"context"
	"slices"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// A secret of the project lies under projectSecrets. The secret "~/x" of a context lies at
// contextSecrets + "x" under the context's base, and so is deleted with the context.
const (
	projectSecrets = "/secrets/"
	contextSecrets = "/itx/secrets/"
	contextPrefix  = "~/"
)

// CheckPath returns a BAD_REQUEST unless path can be that of a secret.
func CheckPath(path string) error {
	if !strings.HasPrefix(path, projectSecrets) && !strings.HasPrefix(path, contextPrefix) && (!strings.HasPrefix(path, "/") || !strings.Contains(path, contextSecrets)) {
		return errs.BadRequest.Errorf(`%.100q is not a secret's path; write "/secrets/NAME", or "~/NAME" for a secret of a context`, path)
	}
	_, err := streampath.Clean(path)
	return err
}

// absolute returns the path of a secret's stream. "~/" stands for the context whose base is given.
func absolute(path, base string) string {
	if name, ok := strings.CutPrefix(path, contextPrefix); ok {
		return strings.TrimSuffix(base, "/") + contextSecrets + name
	}
	return path
}

// A requester is whoever wrote a call's placeholders, and the context that "~/" is looked up from.
type requester struct {
	confined bool
	at       *itxv1.Scope
}

func requesterOf(caller *itxv1.Envelope) requester {
	author := auth.Author(caller)
	r := requester{auth.IsConfined(author.GetGrant()), cmp.Or(author.GetOrigin(), caller.GetOrigin())}
	if r.confined && !auth.ReachesContext(author.GetGrant(), r.at) {
		r.at = author.GetGrant().GetRoot()
	}
	return r
}

// within reports whether r is at a context or below it.
func (r requester) within(context string) bool { return slices.Contains(r.at.GetLineage(), context) }

// mayUse reports whether r may use a secret. It relies on sharedWith being sorted.
func (r requester) mayUse(s *egressv1.Secret) bool {
	return !r.confined || slices.ContainsFunc(r.at.GetLineage(), func(context string) bool {
		_, shared := slices.BinarySearch(s.GetSharedWith(), context)
		return shared
	})
}

// Resolve returns the secret that a caller means by a path. For "~/x" that is the nearest one, from the
// caller's context upward. A secret that the caller may not use gives the same error as a missing one.
func (p *Project) Resolve(ctx context.Context, caller *itxv1.Envelope, path string) (*Secret, error) {
	r := requesterOf(caller)
	if err := CheckPath(path); err != nil {
		return nil, errs.Forbidden.Errorf("%v", err).Because(placeholder.Reason)
	}
	if !strings.HasPrefix(path, contextPrefix) {
		found, err := p.get(ctx, path)
		if err != nil || found != nil && r.mayUse(found.Info()) {
			return found, err
		}
		if r.confined {
			return nil, errNotShared(path)
		}
		return nil, errs.Forbidden.Errorf("there is no secret %q; set it first", path).Because(Unknown)
	}
	found, err := p.nearest(ctx, r, path)
	if r.confined && (errs.ReasonOf(err) == Unknown || err == nil && !r.mayUse(found.Info())) {
		return nil, errNotShared(path)
	}
	if err != nil {
		return nil, err
	}
	return p.accountAt(ctx, r.at, found)
}

func errNotShared(path string) error {
	return errs.Forbidden.Errorf("no secret %q is shared with this context; an owner can add the context to a secret's sharedWith", path).Because(Unknown)
}

// nearest returns the secret "~/x" of a requester's context, or of the nearest one above that has it.
func (p *Project) nearest(ctx context.Context, r requester, path string) (*Secret, error) {
	// A context's base lies under those of its ancestors.
	for base := r.at.GetBase(); ; base = base[:strings.LastIndexByte(base, '/')] {
		found, err := p.get(ctx, absolute(path, base))
		if err != nil {
			return nil, err
		}
		if found != nil && r.within(found.Info().GetContext()) && !found.awaitsOwnAccount() {
			return found, nil
		}
		if len(base) <= len("/") {
			return nil, errs.Forbidden.Errorf("neither this context nor one above it has the secret %q; an owner can set it on the context", path).Because(Unknown)
		}
	}
}

// CheckSecrets resolves each path as [Project.Resolve] does, and returns the absolute paths.
func (p *Project) CheckSecrets(ctx context.Context, request *egressv1.CheckSecretsRequest) (*egressv1.CheckSecretsResponse, error) {
	reply := new(egressv1.CheckSecretsResponse)
	for _, path := range request.GetPaths() {
		found, err := p.Resolve(ctx, request.GetCaller(), path)
		if err != nil {
			return nil, err
		}
		reply.Resolved = append(reply.Resolved, found.Path())
	}
	return reply, p.tenure.Check()
}
