package entries

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// A Staged is an entry that has been checked, and that nothing can call yet.
type Staged struct {
	// Entry is as its context would have it.
	Entry *registryv1.Provision
	// Commit provides it.
	Commit func(context.Context) error
}

func (d *draft) staged(commit func(context.Context) error) *Staged {
	return &Staged{Entry: &registryv1.Provision{Id: d.GetProvisionId(), Provided: d.CapabilityProvided}, Commit: commit}
}

// Stage checks a request to provide stored code or an alias. It does not check where an alias leads.
func (e *Editor) Stage(ctx context.Context, request *registryv1.ProvideCapabilityRequest) (*Staged, error) {
	d, err := e.draftListing(ctx, request)
	if err != nil {
		return nil, err
	}
	staged := d.staged(func(ctx context.Context) error {
		_, err := e.ProvideCapability(ctx, request)
		return err
	})
	target := value.Value(request.GetCapability())
	if target.Kind() == value.KindHandle {
		handle, err := target.Handle()
		d.Target = &registryv1.CapabilityProvided_Alias{Alias: &registryv1.Alias{Context: handle.Context, Path: handle.Path}}
		return staged, err
	}
	code, err := d.setAddress(target)
	if err != nil {
		return nil, err
	}
	return staged, e.Code.CheckSource(ctx, code)
}

// StageMount makes a call of a default's `mount` on a context, up to where the entry would be provided. Unless load is
// set, only the options are checked: no server is asked, and the result has no target and cannot be committed.
func (e *Editor) StageMount(ctx context.Context, home, kind string, options value.Value, load bool) (*Staged, error) {
	s := &stager{editor: e, load: load}
	_, err := e.Rules.Set.Default(kind).Capability.Call(ctx, capability.Call{
		Self: value.Handle{Context: home, Path: []string{kind}}, Path: []string{"mount"}, Args: []value.Value{options}, Mounter: s,
	})
	return s.staged, err
}

// A stager is a [capability.Mounter] that keeps the mount.
type stager struct {
	editor *Editor
	load   bool
	staged *Staged
}

func (s *stager) Mount(
	ctx context.Context, call capability.Call, p capability.Provision, entrypoint string, load func(*capability.Mount) (capability.Loaded, error),
) (value.Value, error) {
	if !s.load {
		load = func(*capability.Mount) (capability.Loaded, error) {
			return capability.Loaded{Catalog: new(registryv1.Catalog)}, nil
		}
	}
	d, err := s.editor.draftMount(ctx, call, p, entrypoint, load)
	if err != nil {
		return "", err
	}
	if s.staged = d.staged(func(ctx context.Context) error { return s.editor.provide(ctx, d) }); !s.load {
		d.Target, s.staged.Commit = nil, nil
	}
	return "", nil
}
