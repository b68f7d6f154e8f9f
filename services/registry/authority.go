package registry

import (
	"context"
	"errors"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
)

// authority is the door of the other services and replicas.
type authority struct {
	registryv1.UnsafeAuthorityServiceServer
	s *Service
}

func (a authority) Authenticate(ctx context.Context, request *registryv1.AuthenticateRequest) (*registryv1.AuthenticateResponse, error) {
	grant, err := a.s.authenticate(ctx, request.GetToken())
	return &registryv1.AuthenticateResponse{Grant: grant}, err
}

func (a authority) Admit(ctx context.Context, request *registryv1.AdmitRequest) (*registryv1.AdmitResponse, error) {
	grant, ref := request.GetGrant(), request.GetRef()
	if root := grant.GetRoot(); request.GetNamespace() && root != nil && (ref == root.GetProject() || ref == root.GetSlug()) {
		ref = root.GetContext()
	}
	n, err := a.s.resolve(ctx, grant, ref)
	if err == nil && request.GetCheckToken() {
		err = a.s.checkToken(ctx, grant, n.scope.GetProject())
	}
	if err != nil {
		return nil, err
	}
	reply := &registryv1.AdmitResponse{Origin: n.scope}
	if len(request.GetPath()) > 0 {
		reply.Unguarded, err = a.s.admit(n, grant, request.GetPath())
	}
	return reply, err
}

func (a authority) SettleProject(ctx context.Context, request *registryv1.SettleProjectRequest) (*registryv1.SettleProjectResponse, error) {
	return &registryv1.SettleProjectResponse{}, a.s.settleProject(ctx, request)
}

func (a authority) Release(ctx context.Context, request *registryv1.ReleaseRequest) (*registryv1.ReleaseResponse, error) {
	result, err := a.s.release(ctx, request)
	return &registryv1.ReleaseResponse{Result: string(result)}, err
}

func (a authority) CallLive(ctx context.Context, request *registryv1.CallLiveRequest) (*registryv1.CallLiveResponse, error) {
	return a.s.live.CallHere(ctx, request)
}

func (a authority) BindLive(_ context.Context, request *registryv1.BindLiveRequest) (*registryv1.BindLiveResponse, error) {
	return a.s.live.BindHere(request), nil
}

func (a authority) Disconnect(ctx context.Context, request *registryv1.DisconnectRequest) (*registryv1.DisconnectResponse, error) {
	project, _ := ident.ProjectOf(request.GetContext())
	n, err := a.s.find(ctx, project, request.GetContext())
	if errors.Is(err, errNoContext) {
		return &registryv1.DisconnectResponse{}, nil
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.DisconnectResponse{}, a.s.disconnect(ctx, n, request)
}

func (a authority) Host(ctx context.Context, request *registryv1.HostRequest) (*registryv1.HostResponse, error) {
	return a.s.hostContext(ctx, request)
}

func (a authority) Renarrow(ctx context.Context, request *registryv1.RenarrowRequest) (*registryv1.RenarrowResponse, error) {
	return &registryv1.RenarrowResponse{}, a.s.renarrow(ctx, request)
}

func (a authority) RunOnce(ctx context.Context, request *registryv1.RunOnceRequest) (*registryv1.RunOnceResponse, error) {
	run, err := a.s.runOnce(ctx, request)
	return &registryv1.RunOnceResponse{Run: run}, err
}
