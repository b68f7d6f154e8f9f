package egress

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
	home           = "~/"
)

func checkSecretPath(path string) error {
	if !strings.HasPrefix(path, projectSecrets) && !strings.HasPrefix(path, home) && (!strings.HasPrefix(path, "/") || !strings.Contains(path, contextSecrets)) {
		return errs.BadRequest.Errorf(`%.100q is not a secret's path; write "/secrets/NAME", or "~/NAME" for a secret of a context`, path)
	}
	_, err := streampath.Clean(path)
	return err
}

// absolute returns the path of the stream of a secret, which if it starts with "~/" is of the context at base.
func absolute(path, base string) string {
	if name, ok := strings.CutPrefix(path, home); ok {
		return strings.TrimSuffix(base, "/") + contextSecrets + name
	}
	return path
}

// A namer is whoever chose the placeholders of a call, and where they stand.
type namer struct {
	confined bool
	at       *itxv1.Scope
}

func namerOf(caller *itxv1.Envelope) namer {
	author := auth.Author(caller)
	n := namer{auth.IsConfined(author.GetGrant()), cmp.Or(author.GetOrigin(), caller.GetOrigin())}
	if n.confined && !auth.ReachesContext(author.GetGrant(), n.at) {
		n.at = author.GetGrant().GetRoot()
	}
	return n
}

func (n namer) within(context string) bool { return slices.Contains(n.at.GetLineage(), context) }

// mayName reports whether n may use a secret. Its sharedWith is sorted.
func (n namer) mayName(s *egressv1.Secret) bool {
	return !n.confined || slices.ContainsFunc(n.at.GetLineage(), func(context string) bool {
		_, shared := slices.BinarySearch(s.GetSharedWith(), context)
		return shared || context == s.GetContext()
	})
}

// resolve returns the secret that a path names. One that n may not name is no different from one that does not exist.
func (s *Service) resolve(ctx context.Context, p *project, n namer, path string) (*secret, error) {
	if err := checkSecretPath(path); err != nil {
		return nil, errs.Forbidden.Errorf("%v", err).Because(placeholder.Reason)
	}
	if !strings.HasPrefix(path, home) {
		found, err := s.secret(ctx, p, path)
		if err != nil || found != nil && n.mayName(found.info()) {
			return found, err
		}
		if n.confined {
			return nil, errs.Forbidden.Errorf("no secret %q is shared with this context; an owner can add the context to a secret's sharedWith", path).Because(reasonUnknownSecret)
		}
		return nil, errs.Forbidden.Errorf("there is no secret %q; set it first", path).Because(reasonUnknownSecret)
	}
	// A context's base lies under those of its ancestors.
	for base := n.at.GetBase(); ; base = base[:strings.LastIndexByte(base, '/')] {
		found, err := s.secret(ctx, p, absolute(path, base))
		if err != nil || found != nil && n.within(found.info().GetContext()) {
			return found, err
		}
		if len(base) <= len("/") {
			return nil, errs.Forbidden.Errorf("neither this context nor one above it has the secret %q; an owner can set it on the context", path).Because(reasonUnknownSecret)
		}
	}
}
