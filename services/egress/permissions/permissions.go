// Package permissions stores the owners' standing answers to what confined code would otherwise have to ask.
package permissions

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	streamPath = "/itx/permissions"
	granted    = processor.TypePrefix + "permission/granted"
	revoked    = processor.TypePrefix + "permission/revoked"
	// idleProjects is how many projects' permissions stay in memory with nothing using them.
	idleProjects   = 10_000
	maxPermissions = 10_000
)

var permissionsProcessor = processor.Processor[*egressv1.PermissionSet]{
	Name: "permissions", Version: 1,
	Reduce: func(state *egressv1.PermissionSet, event *streamsv1.Event) {
		switch event.GetType() {
		case granted:
			state.Permissions = append(state.Permissions, processor.Payload[egressv1.Permission](event))
		case revoked:
			id := processor.Payload[egressv1.Permission](event).GetId()
			state.Permissions = slices.DeleteFunc(state.Permissions, func(p *egressv1.Permission) bool { return p.GetId() == id })
		}
	},
}

// A Store loads the permissions of the projects that this replica holds.
type Store struct {
	shards  *shard.Holder
	journal processor.Journal
	loaded  *resident.Cache[shard.Key, Project]
}

// NewStore returns a store with nothing loaded.
func NewStore(shards *shard.Holder, journal processor.Journal) *Store {
	return &Store{shards, journal, resident.NewCache[shard.Key, Project](idleProjects)}
}

// Project returns a project's permissions, or [shard.ErrMoved] if another replica holds it.
func (s *Store) Project(ctx context.Context, id string) (*Project, error) {
	tenure, err := s.shards.Tenure(id)
	if err != nil {
		return nil, err
	}
	return s.loaded.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*Project, error) {
		fold, err := processor.Load(ctx, permissionsProcessor, s.journal, tenure, id, streamPath)
		return &Project{fold: fold}, err
	})
}

// Find returns a permission that covers what a confined caller needs, or nil.
func (s *Store) Find(ctx context.Context, caller *itxv1.Envelope, need *egressv1.Need) (*egressv1.Permission, error) {
	p, err := s.Project(ctx, caller.GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	return p.Find(caller, need), p.fold.Tenure().Check()
}

// A Project is the permissions of one project, for one tenure.
type Project struct {
	fold  *processor.Fold[*egressv1.PermissionSet]
	index atomic.Pointer[index]
}

// Grant validates and stores a permission. If there is one just like it, it returns that.
func (p *Project) Grant(ctx context.Context, by *itxv1.Envelope, wanted *egressv1.Permission) (*egressv1.Permission, error) {
	if err := normalize(wanted); err != nil {
		return nil, err
	}
	err := p.fold.Decide(ctx, func(state *egressv1.PermissionSet) (*streamsv1.CommitRequest, error) {
		if at := slices.IndexFunc(state.GetPermissions(), func(other *egressv1.Permission) bool { return same(wanted, other) }); at >= 0 {
			wanted = state.GetPermissions()[at]
			return nil, nil
		}
		if len(state.GetPermissions()) >= maxPermissions {
			return nil, errs.LimitExceeded.Errorf("the project has %d permissions, which is the limit; forget some, or widen them to the project", maxPermissions)
		}
		wanted.Id, wanted.CreatedBy = ident.New("prm_"), auth.Source(by)
		wanted.CreatedAt = timestamppb.New(time.Now().Truncate(time.Millisecond))
		return &streamsv1.CommitRequest{Events: []*streamsv1.EventInput{processor.Event(granted, wanted)}, Sources: []*streamsv1.Source{wanted.GetCreatedBy()}}, nil
	})
	return wanted, err
}

// Preview validates a permission, and returns it as [Project.Grant] would store it.
func Preview(wanted *egressv1.Permission) (*egressv1.Permission, error) {
	wanted = proto.CloneOf(wanted)
	return wanted, normalize(wanted)
}

func same(a, b *egressv1.Permission) bool {
	return a.GetContext() == b.GetContext() && a.GetChannel() == b.GetChannel() && a.GetTemplate() == b.GetTemplate() &&
		a.GetHost() == b.GetHost() && slices.Equal(a.GetMethods(), b.GetMethods()) && slices.Equal(a.GetPath(), b.GetPath())
}

// Forget revokes a permission, or returns NOT_FOUND.
func (p *Project) Forget(ctx context.Context, by *itxv1.Envelope, id string) error {
	n, err := p.revoke(ctx, []*streamsv1.Source{auth.Source(by)}, func(permission *egressv1.Permission) bool { return permission.GetId() == id })
	if err == nil && n == 0 {
		return errs.NotFound.Errorf("there is no permission %q; `approvals.permissions()` shows those that there are", id)
	}
	return err
}

// Erase removes every trace of the permissions of some contexts.
func (p *Project) Erase(ctx context.Context, contexts []string) error {
	if _, err := p.revoke(ctx, nil, func(permission *egressv1.Permission) bool { return slices.Contains(contexts, permission.GetContext()) }); err != nil {
		return err
	}
	return p.fold.EraseContexts(ctx, contexts, granted)
}

func (p *Project) revoke(ctx context.Context, by []*streamsv1.Source, selects func(*egressv1.Permission) bool) (n int, _ error) {
	err := p.fold.Decide(ctx, func(state *egressv1.PermissionSet) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Sources: by, Essential: true}
		for _, permission := range state.GetPermissions() {
			if selects(permission) {
				commit.Events = append(commit.Events, processor.Event(revoked, &egressv1.Permission{Id: permission.GetId()}))
			}
		}
		if n = len(commit.GetEvents()); n == 0 {
			return nil, nil
		}
		return commit, nil
	})
	return n, err
}

// List returns all permissions to a caller at the project, oldest first. At a context, and for a grant that is
// limited to one, it returns those that cover that context, or the agents of its channels and templates.
func (p *Project) List(caller *itxv1.Envelope) (list []*egressv1.Permission, _ error) {
	at := caller.GetOrigin()
	root := caller.GetGrant().GetRoot()
	if root != nil && !slices.Contains(at.GetLineage(), root.GetContext()) {
		at = root
	}
	p.fold.View(func(state *egressv1.PermissionSet) {
		for _, permission := range state.GetPermissions() {
			if at.GetContext() == at.GetProject() || permission.GetContext() == at.GetContext() || reaches(permission, at) {
				list = append(list, proto.CloneOf(permission))
			}
		}
	})
	if auth.IsConfined(caller.GetGrant()) {
		for _, permission := range list {
			permission.CreatedBy = nil
		}
	}
	return list, p.fold.Tenure().Check()
}
