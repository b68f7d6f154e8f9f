package registry

import (
	"cmp"
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// parentPatience is how long a search waits for a parent on another server.
const parentPatience = 3 * time.Second

func (h host) Visible(ctx context.Context, from capability.Call) ([]capability.Listed, error) {
	c := &call{grant: auth.From(ctx).GetGrant(), path: from.Self.Path}
	var err error
	if c.origin, err = h.s.resolve(ctx, c.grant, from.Self.Context); err != nil {
		return nil, err
	}
	if err := c.climb(); err != nil {
		return nil, err
	}
	listing := h.s.list(c, 0, nil)
	listed, err := h.s.withRosters(ctx, c, listing)
	if err != nil {
		return nil, err
	}
	if listing.remote != nil {
		ctx, cancel := context.WithTimeout(ctx, parentPatience)
		defer cancel()
		entries, _ := h.s.remoteEntries(ctx, c, listing) // One dead server hides nothing else.
		for _, entry := range entries {
			listed = append(listed, capability.Listed{Entry: entry})
		}
	}
	return listed, c.origin.fold.Tenure().Check()
}

// withRosters returns the entries of a listing, each with the members that the caller can see.
func (s *Service) withRosters(ctx context.Context, c *call, l *listing) ([]capability.Listed, error) {
	listed := make([]capability.Listed, len(l.entries))
	for i, entry := range l.entries {
		m := l.matches[i]
		listed[i] = capability.Listed{Entry: entry, Default: m.builtIn != nil}
		if provided := m.entry.GetProvided(); provided.GetCatalog() == "" && provided.GetAlias() == nil {
			continue
		}
		r, err := s.rosterOf(ctx, &call{grant: c.grant, origin: c.origin, path: entry.GetPath()}, m)
		if err != nil && m.home.entry(keyOf(entry.GetPath())) == m.entry {
			return nil, err
		}
		if err == nil && r != nil {
			listed[i].Members = r.visible()
			entry.Members = int32(len(listed[i].Members)) //nolint:gosec // A catalog is bounded.
		}
	}
	return listed, nil
}

func (h host) ProvideListed(
	ctx context.Context, from capability.Call, p capability.Provision, entrypoint string, load func(*capability.Mount) (capability.Loaded, error),
) (value.Value, error) {
	n, provided, err := h.newMount(ctx, from, p)
	if err != nil {
		return "", err
	}
	loaded, err := load(&capability.Mount{Home: n.scope, Installer: provided.GetInstaller()})
	if err != nil {
		return "", errs.From(err).Prefixf("mounting %q", dotted(provided.GetPath()))
	}
	done, err := h.s.withMembers(ctx, provided, loaded.Catalog)
	if err != nil {
		return "", err
	}
	defer done()
	provided.Instructions = cmp.Or(provided.GetInstructions(), loaded.Instructions)
	return h.mount(ctx, n, provided, &registryv1.Loopback{Entrypoint: entrypoint, Props: string(loaded.Props)})
}
