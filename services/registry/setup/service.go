// Package setup makes a project match a set-up, which is what an itx.yaml declares, and exports one.
//
// Each thing that a set-up can declare has a [kind], which reads it, checks it, and removes it. plan.go compares a set-up
// with the project and changes nothing. apply.go carries a plan out, in an order that leaves no capability without its
// guards. ledger.go remembers what applies have made.
package setup

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/tree"
)

type service struct {
	registryv1.UnsafeSetupServiceServer
	tree   *tree.Tree
	editor *entries.Editor

	registry registryv1.RegistryServiceClient
	people   registryv1.IdentityServiceClient
	streams  streamsv1.StreamsServiceClient
	egress   egressv1.EgressServiceClient
	vault    egressv1.VaultServiceClient
	hooks    egressv1.HookServiceClient
	agents   agentsv1.AgentsServiceClient
	notices  agentsv1.NotifyServiceClient

	// busy has a channel for each project whose set-up is being read or changed. It is closed when that ends.
	busy sync.Map
}

// New returns SetupService.
func New(conn grpc.ClientConnInterface, editor *entries.Editor) rpc.Service {
	return rpc.Service{Desc: &registryv1.SetupService_ServiceDesc, Impl: &service{
		tree: editor.Tree, editor: editor,
		registry: registryv1.NewRegistryServiceClient(conn), people: registryv1.NewIdentityServiceClient(conn), streams: streamsv1.NewStreamsServiceClient(conn),
		egress: egressv1.NewEgressServiceClient(conn), vault: egressv1.NewVaultServiceClient(conn), hooks: egressv1.NewHookServiceClient(conn),
		agents: agentsv1.NewAgentsServiceClient(conn), notices: agentsv1.NewNotifyServiceClient(conn),
	}}
}

// enter admits an owner to a project, and waits until no one else works on its set-up. leave ends the turn.
func (s *service) enter(ctx context.Context, ref, method string) (_ *plan, leave func(), _ error) {
	n, err := s.tree.EnterAsOwner(ctx, ref, "working with a project's set-up", "admin", method)
	if err != nil {
		return nil, nil, err
	}
	if n.Parent() != nil || n.ID() == ident.Global {
		return nil, nil, errs.BadRequest.Errorf("a set-up is that of a whole project, and %s is not one; name a project", n.ID())
	}
	for done := make(chan struct{}); ; {
		other, taken := s.busy.LoadOrStore(n.ID(), done)
		if !taken {
			return newPlan(s, n, auth.From(ctx).GetGrant()), func() { s.busy.Delete(n.ID()); close(done) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

func (s *service) Apply(ctx context.Context, request *registryv1.ApplyRequest) (*registryv1.ApplyResponse, error) {
	p, leave, err := s.enter(ctx, request.GetRef(), "apply")
	if err != nil {
		return nil, err
	}
	defer leave()
	if value.Value(cmp.Or(request.GetEnvironment(), "{}")).Decode(&p.material.environment) != nil {
		return nil, errs.BadRequest.Errorf("environment must be an object of strings")
	}
	p.prune = request.GetPrune()
	if err := p.ofProject(ctx, value.Value(request.GetSetup())); err != nil {
		return nil, err
	}
	if !request.GetDryRun() {
		for _, change := range p.changes() {
			if change.GetDeletesData() && !slices.Contains(request.GetConfirm(), change.GetAt()) {
				return nil, errs.Conflict.Errorf("removing %s deletes data, and that was not confirmed, so nothing was changed", change.GetAt())
			}
		}
		err = p.apply(ctx)
	}
	return &registryv1.ApplyResponse{Changes: p.changes(), Notes: p.notes}, err
}

func (s *service) CreateContext(ctx context.Context, request *registryv1.CreateContextRequest) (*registryv1.CreateContextResponse, error) {
	p, leave, err := s.enter(ctx, request.GetRef(), "createContext")
	if err != nil {
		return nil, err
	}
	defer leave()
	p.material.byName = map[string]value.Value{}
	if value.Value(cmp.Or(request.GetSecrets(), "{}")).Decode(&p.material.byName) != nil {
		return nil, errs.BadRequest.Errorf(`secrets must be an object, such as { "~/billing": "…" }`)
	}
	child, err := p.ofChild(ctx, request.GetName(), value.Of(object{"template": request.GetTemplate(), "vars": value.Value(cmp.Or(request.GetVars(), "{}"))}))
	if err == nil {
		err = p.apply(ctx)
	}
	if err != nil {
		return nil, err
	}
	found, err := s.registry.GetContext(p.root.enter(ctx), &registryv1.GetContextRequest{Ref: p.root.id(), Id: child.id()})
	return &registryv1.CreateContextResponse{Context: found.GetContext(), Changes: p.changes(), Notes: p.notes}, err
}

func (s *service) Export(ctx context.Context, request *registryv1.ExportRequest) (*registryv1.ExportResponse, error) {
	p, leave, err := s.enter(ctx, request.GetRef(), "export")
	if err != nil {
		return nil, err
	}
	defer leave()
	setup, err := p.export(ctx)
	return &registryv1.ExportResponse{Setup: string(value.Of(setup)), Notes: p.notes}, err
}
